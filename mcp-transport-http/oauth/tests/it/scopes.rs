use serde_json::{Value, json};

use crate::mock::{ISSUER_DOCUMENT, Mock, RESOURCE_DOCUMENT, refusal};
use crate::user::{Machine, assert_says};

const WANTS_READ: &str = r#"Bearer scope="read""#;
const WANTS_WRITE: &str = r#"Bearer error="insufficient_scope", scope="write""#;

#[tokio::test(flavor = "multi_thread")]
async fn scopes_come_from_the_config_or_the_challenge_or_the_metadata() {
    let mock = Mock::start().await;
    mock.patch(ISSUER_DOCUMENT, json!({"scopes_supported": ["offline_access"]}));
    for (configured, challenge, listed, expected) in [
        (Some("mine too"), WANTS_READ, json!(["a"]), json!("mine too")),
        (None, WANTS_READ, json!(["a"]), json!("read offline_access")),
        (None, "Bearer", json!(["a", "b"]), json!("a b offline_access")),
        (None, "Bearer", Value::Null, Value::Null),
    ] {
        mock.patch(RESOURCE_DOCUMENT, json!({"scopes_supported": listed}));
        let mut grantee = mock.grantee();
        grantee.settings.scopes.extend(configured.map(Into::into));
        Machine::new().attended(grantee).login(Some(&refusal(401, challenge))).await.unwrap();
        assert_eq!(mock.sent("/authorize", "scope").last(), Some(&expected));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_up_keeps_earlier_scopes_and_is_not_repeated() {
    let (mock, machine, forbidden) =
        (Mock::start().await, Machine::new(), refusal(403, WANTS_WRITE));
    let credentials = machine.attended(mock.grantee());
    credentials.recover(&refusal(401, WANTS_READ), None).await.unwrap();
    let narrow = credentials.token().await.unwrap();
    credentials.recover(&forbidden, narrow.as_ref()).await.unwrap();
    credentials.recover(&forbidden, narrow.as_ref()).await.unwrap();

    let wide = credentials.token().await.unwrap();
    assert_says(credentials.recover(&forbidden, wide.as_ref()).await, "asked for and not granted");
    assert_eq!(mock.sent("/authorize", "scope"), ["read", "read write"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_later_login_asks_for_the_scope_that_a_call_was_refused_for() {
    let (mock, machine, first) = (Mock::start().await, Machine::new(), refusal(401, WANTS_READ));
    machine.attended(mock.grantee()).login(Some(&first)).await.unwrap();
    let call = machine.unattended(mock.grantee());
    let narrow = call.token().await.unwrap();
    let error = call.recover(&refusal(403, WANTS_WRITE), narrow.as_ref()).await.unwrap_err();
    assert!(error.needs_login() && error.to_string().contains("`write`"), "{error}");

    machine.attended(mock.grantee()).login(Some(&first)).await.unwrap();
    assert_eq!(mock.sent("/authorize", "scope"), ["read", "read write"]);
}
