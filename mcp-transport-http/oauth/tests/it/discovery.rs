use mcp_host_core::{Authorizer, Endpoint, Grant, Grantee};
use mcp_host_testkit::advance;
use mcp_transport_oauth::OAuth;
use serde_json::json;

use crate::mock::{ISSUER_DOCUMENT, Mock, RESOURCE_DOCUMENT, refusal};
use crate::user::{Machine, assert_says, browse, log_in, reject, token, until, with_client};

fn move_issuer_to_a_realm(mock: &Mock) {
    let issuer = format!("{}/realms/r1", mock.origin);
    mock.patch(RESOURCE_DOCUMENT, json!({"authorization_servers": [issuer]}));
    mock.patch(ISSUER_DOCUMENT, json!({"issuer": issuer}));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_issuer_with_a_path_is_sought_in_the_specified_order() {
    let mock = Mock::start().await;
    move_issuer_to_a_realm(&mock);
    mock.move_document(ISSUER_DOCUMENT, "/realms/r1/.well-known/openid-configuration");
    log_in(mock.grantee()).await.unwrap();
    let expected = [
        RESOURCE_DOCUMENT,
        "/.well-known/oauth-authorization-server/realms/r1",
        "/.well-known/openid-configuration/realms/r1",
        "/realms/r1/.well-known/openid-configuration",
        "/register",
        "/authorize",
        "/token",
    ];
    assert_eq!(mock.paths(), expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn missing_issuer_metadata_names_the_forms_that_were_tried() {
    let mock = Mock::start().await;
    move_issuer_to_a_realm(&mock);
    assert_says(
        log_in(mock.grantee()).await,
        "tried /.well-known/oauth-authorization-server/PATH (HTTP 404 Not Found), \
         /.well-known/openid-configuration/PATH (HTTP 404 Not Found), \
         /PATH/.well-known/openid-configuration (HTTP 404 Not Found)",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_address_in_the_challenge_comes_first() {
    let mock = Mock::start().await;
    mock.move_document(RESOURCE_DOCUMENT, "/custom.json");
    let refusal =
        refusal(401, &format!("Bearer resource_metadata=\"{}/custom.json\"", mock.origin));
    Machine::new().attended(mock.grantee()).recover(&refusal, None).await.unwrap();
    assert_eq!(mock.paths()[..2], ["/custom.json", ISSUER_DOCUMENT]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_without_metadata_gets_the_default_endpoints_and_no_query() {
    let mock = Mock::start().await;
    mock.state().documents.clear();
    log_in(Grantee::new("crm", Endpoint::http(mock.url() + "?key=k"))).await.unwrap();
    assert!(mock.paths().ends_with(&["/register".into(), "/authorize".into(), "/token".into()]));
    assert_eq!(mock.sent("/token", "resource"), [mock.url()]);

    mock.state().overrides.insert("/register", (404, ""));
    assert_says(log_in(mock.grantee()).await, "does not seem to offer OAuth");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_is_not_taken_for_a_server_without_metadata() {
    let mock = Mock::start().await;
    mock.state().overrides.insert(RESOURCE_DOCUMENT, (503, ""));
    assert_says(log_in(mock.grantee()).await, "HTTP 503");
    assert_eq!(mock.paths(), [RESOURCE_DOCUMENT, "/.well-known/oauth-protected-resource"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn metadata_that_fails_a_check_stops_the_login_before_registration() {
    let mock = Mock::start().await;
    let sound = mock.state().documents.clone();
    let at = |path: &str| format!("{}{path}", mock.origin);
    let not_http = at("/x").replace("http", "ftp");
    for (document, changes, words) in [
        (RESOURCE_DOCUMENT, json!({"resource": at("/other")}), "its URL is no part of"),
        (RESOURCE_DOCUMENT, json!({"authorization_servers": []}), "names no authorization server"),
        (ISSUER_DOCUMENT, json!({"issuer": at("/other")}), "the metadata found there is for"),
        (ISSUER_DOCUMENT, json!({"code_challenge_methods_supported": null}), "PKCE"),
        (ISSUER_DOCUMENT, json!({"code_challenge_methods_supported": ["plain"]}), "PKCE"),
        (ISSUER_DOCUMENT, json!({"authorization_endpoint": not_http}), "is not HTTPS"),
        (ISSUER_DOCUMENT, json!({"token_endpoint": not_http}), "is not HTTPS"),
        (ISSUER_DOCUMENT, json!({"registration_endpoint": not_http}), "is not HTTPS"),
        (ISSUER_DOCUMENT, json!({"token_endpoint": null}), "missing field `token_endpoint`"),
        (ISSUER_DOCUMENT, json!({"registration_endpoint": null}), "set oauth.client_id"),
        (ISSUER_DOCUMENT, json!({"padding": "x".repeat(1 << 20)}), "larger than the limit"),
    ] {
        mock.state().documents = sound.clone();
        mock.patch(document, changes);
        assert_says(log_in(mock.grantee()).await, words);
    }
    assert!(mock.paths().iter().all(|path| path.starts_with("/.well-known/")));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_post_is_not_redirected() {
    for path in ["/register", "/token"] {
        let mock = Mock::start().await;
        mock.state().overrides.insert(path, (307, ""));
        assert_says(log_in(mock.grantee()).await, "followed only for metadata");
        assert!(mock.requests("/elsewhere").is_empty());
    }
}

#[tokio::test]
async fn a_silent_server_runs_into_the_request_timeout() {
    let mock = Mock::start().await;
    mock.is_stalled.send_replace(true);
    let oauth = OAuth::builder().on_login(browse).build();
    let credentials = oauth.credentials(mock.grantee());
    let wait = async {
        until(|| !mock.requests("/token").is_empty()).await;
        advance(std::time::Duration::from_secs(30)).await;
    };
    assert_says(tokio::join!(credentials.login(None), wait).0, "did not answer in 30s");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_issuer_gets_a_new_client_and_nothing_of_the_old() {
    let (mock, new) = (Mock::start().await, Mock::start().await);
    let machine = Machine::logged_in(&mock).await;
    mock.patch(RESOURCE_DOCUMENT, json!({"authorization_servers": [new.origin]}));
    let credentials = machine.attended(mock.grantee());
    reject(&credentials).await.unwrap();
    assert_eq!(new.paths(), [ISSUER_DOCUMENT, "/register", "/authorize", "/token"]);
    assert_ne!(new.sent("/token", "client_id"), mock.sent("/token", "client_id"));
    assert_eq!(mock.refreshes() + new.refreshes(), 0);
    assert_eq!(token(&credentials).await, new.access_token());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_configured_client_goes_to_a_new_issuer_only_after_a_logout() {
    let (mock, new) = (Mock::start().await, Mock::start().await);
    let machine = Machine::new();
    let credentials = machine.attended(with_client(mock.grantee(), Grant::ClientCredentials));
    reject(&credentials).await.unwrap();
    mock.patch(RESOURCE_DOCUMENT, json!({"authorization_servers": [new.origin]}));
    assert_says(reject(&credentials).await, "oauth.client_id belongs to the issuer");
    assert_eq!(new.paths(), [ISSUER_DOCUMENT]);

    credentials.logout().await.unwrap();
    reject(&credentials).await.unwrap();
    assert_eq!(token(&credentials).await, new.access_token());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_known_issuer_is_kept_while_it_is_listed() {
    let (mock, other) = (Mock::start().await, Mock::start().await);
    let machine = Machine::logged_in(&mock).await;
    mock.patch(RESOURCE_DOCUMENT, json!({"authorization_servers": [other.origin, mock.origin]}));
    reject(&machine.unattended(mock.grantee())).await.unwrap();
    assert_eq!((mock.refreshes(), other.paths().len()), (1, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_configured_issuer_is_the_only_one_that_is_used() {
    let (mock, own) = (Mock::start().await, Mock::start().await);
    let mut grantee = with_client(mock.grantee(), Grant::ClientCredentials);
    grantee.settings.issuer = Some(own.origin.as_str().into());
    assert_says(log_in(grantee.clone()).await, "oauth.issuer is not among");
    mock.patch(RESOURCE_DOCUMENT, json!({"authorization_servers": [mock.origin, own.origin]}));
    log_in(grantee.clone()).await.unwrap();
    mock.state().documents.remove(RESOURCE_DOCUMENT);
    log_in(grantee).await.unwrap();
    assert_eq!(own.sent("/token", "resource"), [mock.url(), mock.url()]);
    assert!(mock.paths().iter().all(|path| path.starts_with("/.well-known/")));
}
