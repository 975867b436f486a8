//! Authorization servers as they are deployed.

use std::time::Duration;

use mcp_host_core::{Grant, Grantee};
use serde_json::{Value, json};

use crate::mock::{ISSUER_DOCUMENT, Mock, RESOURCE_DOCUMENT, refusal};
use crate::user::{Machine, assert_says, log_in, reject, token, with_client};

/// Logs in, and refreshes after a refusal and after expiry, each in a process of its own.
async fn log_in_and_refresh(issuer: &Mock, grantee: Grantee) {
    let (machine, before) = (Machine::new(), issuer.refreshes());
    machine.attended(grantee.clone()).login(None).await.unwrap();
    reject(&machine.unattended(grantee.clone())).await.unwrap();
    machine.expire();
    assert_eq!(token(&machine.unattended(grantee)).await, issuer.access_token());
    assert_eq!(issuer.refreshes(), before + 2);
}

fn pinned(mut grantee: Grantee, issuer: &str) -> Grantee {
    grantee.settings.issuer = Some(issuer.into());
    grantee
}

fn with_scopes(mut grantee: Grantee, scopes: &str) -> Grantee {
    grantee.settings.scopes = vec![scopes.into()];
    grantee
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trailing_slash_on_any_side_is_the_same_issuer() {
    for (listed, published, configured) in [("/", "", None), ("", "/", None), ("", "", Some("/"))] {
        let mock = Mock::start().await;
        let issuer = |end: &str| format!("{}{end}", mock.origin);
        mock.patch(RESOURCE_DOCUMENT, json!({"authorization_servers": [issuer(listed)]}));
        mock.patch(ISSUER_DOCUMENT, json!({"issuer": issuer(published)}));
        mock.state().callback_patch = json!({"iss": issuer(published)});
        let mut grantee = mock.grantee();
        grantee.settings.issuer = configured.map(|end| issuer(end).into());
        log_in_and_refresh(&mock, grantee).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_alias_works_once_its_issuer_is_pinned_and_never_gets_the_secret() {
    let (alias, real) = (Mock::start().await, Mock::start().await);
    alias.patch(ISSUER_DOCUMENT, json!({"issuer": real.origin}));
    assert_says(log_in(alias.grantee()).await, &format!(r#""issuer": "{}""#, real.origin));

    let grantee = pinned(with_client(alias.grantee(), Grant::AuthorizationCode), &real.origin);
    log_in_and_refresh(&real, grantee.clone()).await;

    let own = real.state().documents.remove(ISSUER_DOCUMENT).unwrap();
    assert_says(log_in(grantee.clone()).await, "can't find the authorization server's metadata");
    alias.patch(ISSUER_DOCUMENT, own);
    log_in(grantee).await.unwrap();
    assert!(alias.paths().iter().all(|path| path.starts_with("/.well-known/")));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tenant_fills_the_issuers_template() {
    let mock = Mock::start().await;
    let issuer = |tenant: &str| format!("{}/{tenant}/v2.0", mock.origin);
    mock.patch(RESOURCE_DOCUMENT, json!({"authorization_servers": [issuer("common")]}));
    mock.patch(ISSUER_DOCUMENT, json!({"issuer": issuer("{tenantid}")}));
    mock.move_document(ISSUER_DOCUMENT, "/common/v2.0/.well-known/openid-configuration");
    mock.state().callback_patch = json!({"iss": issuer("1111-2222")});
    log_in_and_refresh(&mock, mock.grantee()).await;
    for tenant in ["{tenantid}", "common"] {
        log_in_and_refresh(&mock, pinned(mock.grantee(), &issuer(tenant))).await;
    }
    mock.state().callback_patch = json!({"iss": issuer("1111/2222")});
    assert_says(log_in(mock.grantee()).await, "another issuer");
}

#[tokio::test(flavor = "multi_thread")]
async fn pkce_is_assumed_only_where_nothing_is_declared() {
    let mock = Mock::start().await;
    mock.patch(ISSUER_DOCUMENT, json!({"code_challenge_methods_supported": null}));
    let mut grantee = mock.grantee();
    assert_says(log_in(grantee.clone()).await, "oauth.assume_pkce");
    grantee.settings.assume_pkce = true;
    log_in(grantee.clone()).await.unwrap();
    mock.patch(ISSUER_DOCUMENT, json!({"code_challenge_methods_supported": ["plain"]}));
    assert_says(log_in(grantee).await, "without S256");
    assert_eq!(mock.sent("/authorize", "code_challenge_method"), ["S256"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn configured_parameters_replace_and_remove_ours_but_not_the_reserved() {
    let mock = Mock::start().await;
    mock.patch(RESOURCE_DOCUMENT, json!({"resource": "api://crm"}));
    let mut grantee = with_scopes(mock.grantee(), "offline_access");
    let param = |name: &str, value: Option<&str>| (name.to_owned(), value.map(Into::into));
    grantee.settings.authorization_params =
        [param("resource", None), param("prompt", Some("a&b c"))].into();
    grantee.settings.token_params = [param("resource", Some("api://crm"))].into();
    log_in_and_refresh(&mock, grantee.clone()).await;
    assert_eq!(mock.sent("/authorize", "resource"), [Value::Null]);
    assert_eq!(mock.sent("/authorize", "prompt"), ["a&b c"]);
    assert_eq!(mock.sent("/token", "resource"), ["api://crm"; 3]);

    grantee.settings.authorization_params = [param("code_challenge", None)].into();
    assert_says(log_in(grantee).await, "`code_challenge` can't be configured");
}

#[tokio::test(flavor = "multi_thread")]
async fn metadata_is_followed_within_its_origin_and_not_for_ever() {
    let (mock, other) = (Mock::start().await, Mock::start().await);
    mock.move_document(ISSUER_DOCUMENT, "/elsewhere");
    mock.state().overrides.insert(ISSUER_DOCUMENT, (301, ""));
    log_in(mock.grantee()).await.unwrap();
    for location in [format!("{}{ISSUER_DOCUMENT}", other.origin), ISSUER_DOCUMENT.to_owned()] {
        mock.state().override_headers = vec![("location", location)];
        assert_says(log_in(mock.grantee()).await, "HTTP 301");
    }
    assert!(other.paths().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn configured_headers_go_to_the_servers_origin_alone() {
    let (mock, other) = (Mock::start().await, Mock::start().await);
    mock.patch(
        ISSUER_DOCUMENT,
        json!({"registration_endpoint": other.origin.clone() + "/register"}),
    );
    let mut grantee = mock.grantee();
    for name in ["x-proxy", "authorization", "content-type"] {
        grantee.headers.insert(name, "configured".parse().unwrap());
    }
    log_in_and_refresh(&mock, grantee).await;
    for request in mock.state().received.iter().filter(|request| request.path != "/authorize") {
        assert_eq!(request.headers["x-proxy"], "configured");
        assert_eq!(request.authorization, None);
    }
    assert_ne!(mock.requests("/token")[0].headers["content-type"], "configured");
    assert!(!other.requests("/register")[0].headers.contains_key("x-proxy"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_login_uses_the_challenge_that_only_a_call_got() {
    let (mock, machine) = (Mock::start().await, Machine::new());
    mock.move_document(RESOURCE_DOCUMENT, "/custom");
    let challenge = format!(r#"Bearer resource_metadata="{}/custom", scope=run"#, mock.origin);
    let call = machine.unattended(mock.grantee());
    assert!(call.recover(&refusal(401, &challenge), None).await.unwrap_err().needs_login());
    for _ in 0..2 {
        let credentials = machine.attended(mock.grantee());
        credentials.login(None).await.unwrap();
        assert!(credentials.logout().await.unwrap());
    }
    assert_eq!(mock.sent("/authorize", "scope"), ["run", "run"]);
    assert_eq!(mock.requests("/custom").len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refresh_sends_the_granted_scope_or_else_what_the_issuer_takes() {
    let mock = Mock::start().await;
    let (machine, grantee) = (Machine::new(), with_scopes(mock.grantee(), "read admin"));
    let refresh = async || {
        mock.state().received.clear();
        machine.expire();
        assert_eq!(token(&machine.unattended(grantee.clone())).await, mock.access_token());
        mock.sent("/token", "scope")
    };
    mock.state().token_patch = json!({"scope": "read"});
    machine.attended(grantee.clone()).login(None).await.unwrap();
    mock.state().token_patch = json!({});
    assert_eq!(refresh().await, ["read"]);

    mock.state().refuse = Some(|it| it.fields.get("scope").map(|_| "invalid_scope"));
    assert_eq!(refresh().await, [json!("read"), Value::Null]);

    // As the first release stored it.
    machine.edit_record(|it| drop(it.as_object_mut().unwrap().remove("granted_scopes")));
    assert_eq!(refresh().await, [Value::Null]);
    mock.state().refuse = Some(|it| it.fields["scope"].is_null().then_some("invalid_request"));
    assert_eq!(refresh().await, [Value::Null, json!("read admin")]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_endpoint_that_moved_is_found_at_the_same_issuer_only() {
    let (mock, new) = (Mock::start().await, Mock::start().await);
    let machine = Machine::logged_in(&mock).await;
    new.state().refresh_token = mock.state().refresh_token.clone();
    mock.state().overrides.insert("/token", (404, ""));
    machine.expire();

    mock.patch(RESOURCE_DOCUMENT, json!({"authorization_servers": [new.origin]}));
    assert_says(machine.unattended(mock.grantee()).token().await, "HTTP 404");
    assert_eq!(new.refreshes(), 0);

    mock.patch(RESOURCE_DOCUMENT, json!({"authorization_servers": [mock.origin]}));
    let endpoint = new.origin.clone() + "/token";
    mock.patch(ISSUER_DOCUMENT, json!({"token_endpoint": endpoint}));
    assert_eq!(token(&machine.unattended(mock.grantee())).await, new.access_token());
    assert_eq!(machine.read_record()["authority"]["token_endpoint"], endpoint);
}

#[tokio::test]
async fn retry_after_is_obeyed_in_seconds_and_as_a_date() {
    for (status, time) in [(429, "1800"), (503, "Fri, 31 Dec 2100 23:59:59 GMT")] {
        let mock = Mock::start().await;
        let machine = Machine::logged_in(&mock).await;
        machine.expire();
        mock.state().overrides.insert("/token", (status, ""));
        mock.state().override_headers = vec![("retry-after", time.to_owned())];
        let credentials = machine.unattended(mock.grantee());
        assert_says(credentials.token().await, &status.to_string());
        mock.state().overrides.clear();
        assert_says(credentials.token().await, "asks to wait");
        let rejected = mock.access_token().into();
        assert_says(credentials.recover(&refusal(401, ""), Some(&rejected)).await, "asks to wait");
        assert_eq!(mock.refreshes(), 1);

        mcp_host_testkit::advance(Duration::from_secs(3600)).await;
        assert_eq!(token(&credentials).await, mock.access_token());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_users_token_may_stand_one_level_down() {
    let (mock, machine) = (Mock::start().await, Machine::new());
    let user = json!({"access_token": "of-user", "refresh_token": "next", "token_type": "user"});
    mock.state().token_patch = json!({"access_token": null, "authed_user": user});
    let credentials = machine.attended(mock.grantee());
    credentials.login(None).await.unwrap();
    assert_eq!(token(&credentials).await, "of-user");
    assert_eq!(machine.read_record()["tokens"]["refresh"], "next");
}

#[tokio::test(flavor = "multi_thread")]
async fn offline_access_is_given_up_where_it_is_refused_unless_it_is_configured() {
    for (step, logins) in [("/register", 1), ("/authorize", 2)] {
        let mock = Mock::start().await;
        mock.patch(RESOURCE_DOCUMENT, json!({"scopes_supported": ["read"]}));
        mock.patch(ISSUER_DOCUMENT, json!({"scopes_supported": ["offline_access"]}));
        mock.state().refuse_at = step;
        mock.state().refuse =
            Some(|it| it.fields["scope"].as_str()?.contains("offline").then_some("invalid_scope"));
        log_in(mock.grantee()).await.unwrap();
        let asked = mock.sent("/authorize", "scope");
        assert_eq!((asked.len(), asked.last()), (logins, Some(&json!("read"))));
        assert_eq!(mock.sent("/register", "grant_types").last().unwrap()[1], "refresh_token");
        assert_says(log_in(with_scopes(mock.grantee(), "offline_access")).await, "invalid_scope");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_registration_does_without_a_refresh_grant_that_is_unlisted_or_refused() {
    let mock = Mock::start().await;
    mock.state().refuse_at = "/register";
    mock.state().refuse = Some(|it| it.fields["grant_types"].get(1).map(|_| "invalid_metadata"));
    log_in(mock.grantee()).await.unwrap();
    mock.patch(ISSUER_DOCUMENT, json!({"grant_types_supported": ["authorization_code"]}));
    log_in(mock.grantee()).await.unwrap();
    let code_only = json!(["authorization_code"]);
    assert_eq!(mock.sent("/register", "grant_types")[1..], [code_only.clone(), code_only]);
}
