//! Tokens that are got for the user's own.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use mcp_host_core::address::AddressGuard;
use mcp_host_core::{Authorizer, Credentials, Grant, Grantee, Secret};
use mcp_host_testkit::advance;
use mcp_transport_oauth::OAuth;
use serde_json::json;

use crate::mock::{
    EXCHANGE, ISSUER_DOCUMENT, JWT_BEARER, Mock, RESOURCE_DOCUMENT, refusal, unauthorized,
};
use crate::user::{Machine, as_user, assert_says, until, with_client};

const ACCESS_TOKEN: &str = "urn:ietf:params:oauth:token-type:access_token";
const ID_JAG: &str = "urn:ietf:params:oauth:token-type:id-jag";

fn exchanging(server: &Mock, user: &str) -> Grantee {
    as_user(with_client(server.grantee(), Grant::TokenExchange), user)
}

fn managed(server: &Mock) -> Grantee {
    let mut grantee = as_user(with_client(server.grantee(), Grant::EnterpriseManaged), "u1");
    grantee.settings.issuer = Some(server.origin.as_str().into());
    grantee.settings.idp_client_id = Some("at-provider".into());
    grantee
}

fn credentials(grantee: Grantee) -> Arc<dyn Credentials> {
    OAuth::builder().build().credentials(grantee)
}

async fn exchanged(credentials: &Arc<dyn Credentials>, user_token: &Secret) -> Secret {
    credentials.token_for(user_token).await.unwrap().expect("a token")
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_is_exchanged_at_its_signer_and_never_stored() {
    let (server, provider, machine) = (Mock::start().await, Mock::start().await, Machine::new());
    let mut grantee = exchanging(&server, "u1");
    grantee.settings.audience = Some("crm-api".into());
    grantee.settings.scopes = vec!["read".into(), "write".into()];
    let user_token = provider.jwt("u1", 600);
    let token = exchanged(&machine.unattended(grantee), &user_token).await;

    assert_eq!(token.expose(), provider.access_token());
    assert_eq!(provider.paths(), [ISSUER_DOCUMENT, "/token"]);
    let request = &provider.requests("/token")[0];
    let expected = json!({
        "grant_type": EXCHANGE, "subject_token": user_token.expose(),
        "subject_token_type": ACCESS_TOKEN, "requested_token_type": ACCESS_TOKEN,
        "audience": "crm-api", "resource": server.url(), "scope": "read write",
    });
    assert_eq!(request.fields, expected);
    assert!(request.authorization.as_ref().unwrap().starts_with("Basic "));
    assert!(server.paths().is_empty(), "the server has no say");
    assert!(!machine.directory().exists());
}

#[tokio::test]
async fn a_configured_issuer_wins_and_an_opaque_token_needs_one() {
    let (named, signer) = (Mock::start().await, Mock::start().await);
    let mut grantee = exchanging(&signer, "u1");
    let opaque = Secret::from("opaque-token");
    assert_says(credentials(grantee.clone()).token_for(&opaque).await, "set `oauth.issuer`");

    grantee.settings.issuer = Some(named.origin.as_str().into());
    exchanged(&credentials(grantee.clone()), &signer.jwt("u1", 600)).await;
    let credentials = credentials(grantee);
    let first = exchanged(&credentials, &opaque).await;
    advance(Duration::from_secs(300)).await;
    assert_ne!(exchanged(&credentials, &opaque).await, first);
    assert_eq!((named.requests("/token").len(), signer.paths().len()), (3, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn users_share_discovery_and_each_has_one_exchange() {
    let (mock, oauth) = (Mock::start().await, OAuth::builder().build());
    let call = |number: i64| {
        let user = format!("u{}", number % 100);
        let credentials = oauth.credentials(exchanging(&mock, &user));
        // Each call brings another token.
        let user_token = mock.jwt(&user, 600 + number);
        tokio::spawn(async move { exchanged(&credentials, &user_token).await })
    };
    let tokens: Vec<_> = join_all((0..500).map(call)).await.into_iter().flatten().collect();
    assert!(tokens.chunks(100).all(|round| round == &tokens[..100]));
    assert_eq!(tokens.iter().collect::<std::collections::HashSet<_>>().len(), 100);
    assert_eq!(call(507).await.unwrap(), tokens[7], "a token outlives its credentials");
    assert_eq!((mock.requests(ISSUER_DOCUMENT).len(), mock.requests("/token").len()), (1, 100));
}

#[tokio::test(flavor = "multi_thread")]
async fn no_other_agent_setting_or_caller_gets_a_kept_token() {
    let (mock, oauth) = (Mock::start().await, OAuth::builder().build());
    let (grantee, user_token) = (exchanging(&mock, "u1"), mock.jwt("u1", 600));
    let own = oauth.credentials(grantee.clone());
    let token = exchanged(&own, &user_token).await;
    let changes: [fn(&mut Grantee); 3] = [
        |it| it.agent_id = Some("other".into()),
        |it| it.settings.audience = Some("other".into()),
        |it| it.settings.client_secret = Some("other".into()),
    ];
    for change in changes {
        let mut other = grantee.clone();
        change(&mut other);
        assert_ne!(exchanged(&oauth.credentials(other), &user_token).await, token);
    }
    assert_says(own.token().await, "a token of their own");
    let nobody = oauth.credentials(with_client(mock.grantee(), Grant::TokenExchange));
    assert_says(nobody.token_for(&user_token).await, "needs a user");
    assert_says(own.login(None).await, "has no login");
    assert_eq!(mock.requests("/token").len(), 4);
}

#[tokio::test]
async fn a_token_is_kept_no_longer_than_either_token_lasts() {
    for (user_seconds, issued_seconds) in
        [(600, json!(3600)), (3600, json!(600)), (600, json!(null))]
    {
        let mock = Mock::start().await;
        mock.state().token_patch = json!({"expires_in": issued_seconds});
        let credentials = credentials(exchanging(&mock, "u1"));
        let first = exchanged(&credentials, &mock.jwt("u1", user_seconds)).await;
        let renewed = mock.jwt("u1", 7200);
        advance(Duration::from_secs(400)).await;
        assert_eq!(exchanged(&credentials, &renewed).await, first);
        advance(Duration::from_secs(200)).await;
        assert_ne!(exchanged(&credentials, &renewed).await, first);
        assert_eq!(mock.sent("/token", "subject_token")[1], renewed.expose());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_expired_token_does_not_decide_for_a_valid_one() {
    let mock = Mock::start().await;
    let credentials = credentials(exchanging(&mock, "u1"));
    mock.is_stalled.send_replace(true);
    mock.state().refuse = Some(|_| Some("invalid_grant"));
    let call = |seconds| {
        let (credentials, user_token) = (credentials.clone(), mock.jwt("u1", seconds));
        tokio::spawn(async move { credentials.token_for(&user_token).await })
    };
    let old = call(-5);
    until(|| mock.requests("/token").len() == 1).await;
    mock.state().refuse = None;
    let new = call(600);
    until(|| mock.requests("/token").len() == 2).await;
    mock.is_stalled.send_replace(false);
    assert_says(old.await.unwrap(), "the user's token was not accepted");
    assert_eq!(new.await.unwrap().unwrap().unwrap().expose(), mock.access_token());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_token_is_replaced_once_and_a_missing_scope_is_named() {
    let mock = Mock::start().await;
    let (credentials, user_token) = (credentials(exchanging(&mock, "u1")), mock.jwt("u1", 600));
    let first = exchanged(&credentials, &user_token).await;
    for _ in 0..2 {
        credentials.recover(&unauthorized(), Some(&first)).await.unwrap();
        assert_ne!(exchanged(&credentials, &user_token).await, first);
    }
    let wants_more = refusal(403, r#"Bearer error="insufficient_scope", scope="write""#);
    let error = credentials.recover(&wants_more, None).await.unwrap_err();
    assert!(error.to_string().contains("`write`") && !error.needs_login());
    assert_eq!(mock.requests("/token").len(), 2);
    assert!(credentials.logout().await.unwrap() && !credentials.is_logged_in().await.unwrap());
}

#[tokio::test]
async fn an_issuer_that_asks_for_a_pause_gets_it() {
    let mock = Mock::start().await;
    let (credentials, user_token) = (credentials(exchanging(&mock, "u1")), mock.jwt("u1", 600));
    mock.state().overrides.insert("/token", (429, "slow down"));
    mock.state().override_headers = vec![("retry-after", "120".into())];
    assert_says(credentials.token_for(&user_token).await, "slow down");
    mock.state().overrides.clear();
    assert_says(credentials.token_for(&user_token).await, "slow down");
    advance(Duration::from_secs(120)).await;
    exchanged(&credentials, &user_token).await;
    assert_eq!(mock.requests("/token").len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_users_own_token_is_never_handed_on() {
    let mock = Mock::start().await;
    let user_token = mock.jwt("u1", 600);
    mock.state().token_patch = json!({"access_token": user_token.expose()});
    assert_says(
        credentials(exchanging(&mock, "u1")).token_for(&user_token).await,
        "own token back",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_signer_is_exempt_from_the_guard() {
    let (signer, other) = (Mock::start().await, Mock::start().await);
    let (mut grantee, user_token) = (exchanging(&other, "u1"), signer.jwt("u1", 600));
    grantee.endpoint = grantee.endpoint.with_guard(AddressGuard::public_or([]));
    exchanged(&credentials(grantee.clone()), &user_token).await;
    grantee.settings.issuer = Some(other.origin.as_str().into());
    assert!(credentials(grantee).token_for(&user_token).await.unwrap_err().is_denied());
    assert!(other.paths().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_provider_grants_what_the_servers_issuer_redeems() {
    let (server, provider) = (Mock::start().await, Mock::start().await);
    server.patch(RESOURCE_DOCUMENT, json!({"scopes_supported": ["read", "write"]}));
    provider.state().token_patch = json!({"issued_token_type": ID_JAG, "scope": "read"});
    let id_token = provider.jwt("u1", 600);
    let token = exchanged(&credentials(managed(&server)), &id_token).await;
    assert_eq!(token.expose(), server.access_token());

    let (asked, redeemed) = (&provider.requests("/token")[0], &server.requests("/token")[0]);
    let expected = json!({
        "grant_type": EXCHANGE, "requested_token_type": ID_JAG, "client_id": "at-provider",
        "subject_token": id_token.expose(),
        "subject_token_type": "urn:ietf:params:oauth:token-type:id_token",
        "audience": server.origin, "resource": server.url(), "scope": "read write",
    });
    assert_eq!((&asked.fields, &asked.authorization), (&expected, &None));
    let expected = json!({
        "grant_type": JWT_BEARER, "assertion": provider.access_token(),
        "resource": server.url(), "scope": "read",
    });
    assert_eq!(redeemed.fields, expected);
    assert!(redeemed.authorization.as_ref().unwrap().starts_with("Basic "));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_servers_issuer_gets_nothing_but_an_id_jag_and_no_secret_unless_named() {
    let (server, provider) = (Mock::start().await, Mock::start().await);
    let (mut grantee, id_token) = (managed(&server), provider.jwt("u1", 600));
    provider.state().token_patch = json!({"issued_token_type": ACCESS_TOKEN});
    assert_says(credentials(grantee.clone()).token_for(&id_token).await, "is no ID-JAG");
    grantee.settings.issuer = None;
    assert_says(credentials(grantee).token_for(&id_token).await, "only the server names");
    assert_eq!((provider.requests("/token").len(), server.requests("/token").len()), (1, 0));
}
