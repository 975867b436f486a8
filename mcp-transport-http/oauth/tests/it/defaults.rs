//! Where secrets, tokens and requests may go when nothing is configured.

use std::time::Duration;

use mcp_host_core::address::AddressGuard;
use mcp_host_core::{Authorizer, Endpoint, Grant, Grantee};
use mcp_host_testkit::advance;
use mcp_transport_oauth::{MemoryStore, OAuth};
use serde_json::json;

use crate::mock::{ISSUER_DOCUMENT, Mock, refusal};
use crate::user::{Machine, assert_says, browse, log_in, reject, token, with_client};

const WANTS_WRITE: &str = r#"Bearer error="insufficient_scope", scope="write""#;

fn nightly(mock: &Mock) -> Grantee {
    with_client(mock.grantee(), Grant::ClientCredentials)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_secret_goes_to_an_unnamed_issuer_only_if_a_person_confirms_it() {
    for grant in [Grant::ClientCredentials, Grant::AuthorizationCode] {
        let (mock, machine) = (Mock::start().await, Machine::new());
        let grantee = with_client(mock.grantee(), grant);
        let answering = |answer: bool| {
            let origin = mock.origin.clone();
            let oauth = machine.oauth().on_login(browse).on_new_issuer(move |prompt| {
                assert_eq!((prompt.server_id(), prompt.issuer()), ("crm", origin.as_str()));
                std::future::ready(answer)
            });
            oauth.build().credentials(grantee.clone())
        };
        let unasked = machine.oauth().on_login(browse).build().credentials(grantee.clone());
        for credentials in [&unasked, &answering(false)] {
            assert_says(credentials.login(None).await, &format!(r#""issuer": "{}""#, mock.origin));
        }
        assert!(mock.paths().iter().all(|path| path.starts_with("/.well-known/")));

        answering(true).login(None).await.unwrap();
        unasked.login(None).await.expect("the stored login names the issuer");
        assert_eq!(mock.requests("/token").len(), 2);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_url_vouches_for_that_endpoint_alone() {
    let (mock, own, machine) = (Mock::start().await, Mock::start().await, Machine::new());
    let (mut grantee, endpoint) = (nightly(&mock), own.origin.clone() + "/token");
    grantee.settings.token_url = Some(endpoint.as_str().into());
    let credentials = machine.unattended(grantee);
    assert_says(reject(&credentials).await, "only the server names");

    mock.patch(ISSUER_DOCUMENT, json!({"token_endpoint": endpoint}));
    reject(&credentials).await.unwrap();
    mock.patch(ISSUER_DOCUMENT, json!({"token_endpoint": mock.origin.clone() + "/token"}));
    reject(&credentials).await.unwrap();
    assert_says(credentials.login(None).await, "only the server names");
    assert_eq!((own.requests("/token").len(), mock.requests("/token").len()), (2, 0));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_login_is_still_found_and_shared_once_its_issuer_is_configured() {
    let mock = Mock::start().await;
    let machine = Machine::logged_in(&mock).await;
    let naming = |issuer: &str| {
        let mut grantee = mock.grantee();
        grantee.settings.issuer = Some(issuer.into());
        machine.unattended(grantee)
    };
    let stranger = naming("https://id.invalid");
    assert_eq!(stranger.token().await.unwrap(), None);
    assert!(!stranger.logout().await.unwrap());

    reject(&naming(&mock.origin)).await.unwrap();
    assert_eq!(token(&machine.unattended(mock.grantee())).await, mock.access_token());
    assert_eq!(mock.refreshes(), 1);
    assert!(naming(&mock.origin).logout().await.unwrap());
    assert_eq!(machine.unattended(mock.grantee()).token().await.unwrap(), None);
}

#[tokio::test(flavor = "multi_thread")]
async fn with_no_person_the_configured_scopes_are_a_ceiling() {
    let (mock, machine, forbidden) =
        (Mock::start().await, Machine::new(), refusal(403, WANTS_WRITE));
    let mut grantee = nightly(&mock);
    grantee.settings.issuer = Some(mock.origin.as_str().into());
    let (elsewhere, unlimited) = (Machine::new(), grantee.clone());
    grantee.settings.scopes = vec!["read".into()];
    let credentials = machine.unattended(grantee.clone());
    credentials.recover(&forbidden, None).await.unwrap();
    let narrow = credentials.token().await.unwrap();
    assert_says(credentials.recover(&forbidden, narrow.as_ref()).await, "beyond `oauth.scopes`");

    // The first release widened what it stored.
    machine.edit_record(|it| it["scopes"] = json!(["read", "write"]));
    machine.expire();
    token(&machine.unattended(grantee)).await;
    elsewhere.unattended(unlimited).recover(&forbidden, None).await.unwrap();
    assert_eq!(mock.sent("/token", "scope"), ["read", "read", "write"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn plain_http_beyond_loopback_needs_the_entrys_consent() {
    let grantee = Grantee::new("crm", Endpoint::http("http://crm.invalid/mcp"));
    assert_says(log_in(grantee).await, "allow_insecure_http");

    // The browser alone would go there, and this one does not.
    let mock = Mock::start().await;
    mock.patch(ISSUER_DOCUMENT, json!({"authorization_endpoint": "http://id.invalid/login"}));
    let oauth = OAuth::builder().on_login(|prompt| async move {
        Err(mcp_host_core::AuthError::new(prompt.address().expose()))
    });
    let (oauth, mut grantee) = (oauth.build(), mock.grantee());
    assert_says(oauth.credentials(grantee.clone()).login(None).await, "allow_insecure_http");
    grantee.allow_insecure_http = true;
    assert_says(oauth.credentials(grantee).login(None).await, "http://id.invalid/login?");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_endpoints_guard_holds_for_oauth_and_is_told_from_other_failures() {
    let mock = Mock::start().await;
    let endpoint = Endpoint::http(mock.url()).with_guard(AddressGuard::public_or([]));
    assert!(log_in(Grantee::new("crm", endpoint)).await.unwrap_err().is_denied());
    assert!(mock.paths().is_empty());
}

#[tokio::test]
async fn another_processs_login_or_logout_is_seen_after_a_second_and_starts_a_generation() {
    let (mock, store) = (Mock::start().await, MemoryStore::new());
    let mut grantee = mock.grantee();
    grantee.settings.client_id = Some("always the same".into());
    let process = || {
        OAuth::builder().store(store.clone()).on_login(browse).build().credentials(grantee.clone())
    };
    let (gateway, command) = (process(), process());
    let observe = async || {
        advance(Duration::from_secs(1)).await;
        let token = gateway.token().await.unwrap();
        (token.map(|token| token.expose().to_owned()), gateway.generation())
    };
    assert_eq!(observe().await, (None, 0));
    command.login(None).await.unwrap();
    assert_eq!(observe().await, (Some(mock.access_token()), 1));
    for refresher in [&command, &gateway] {
        reject(refresher).await.unwrap();
        assert_eq!(observe().await, (Some(mock.access_token()), 1));
    }
    command.login(None).await.unwrap();
    assert_eq!(observe().await, (Some(mock.access_token()), 2));
    command.logout().await.unwrap();
    assert_eq!(observe().await, (None, 3));
}
