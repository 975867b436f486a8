use futures_util::future::join_all;
use mcp_host_core::Authorizer;
use serde_json::json;

use crate::mock::{Mock, RESOURCE_DOCUMENT, unauthorized};
use crate::user::{Machine, assert_says, reject, token, until};

async fn expired_login() -> (Mock, Machine) {
    let mock = Mock::start().await;
    let machine = Machine::logged_in(&mock).await;
    machine.expire();
    (mock, machine)
}

#[tokio::test(flavor = "multi_thread")]
async fn five_calls_cause_one_refresh_on_expiry_and_one_on_rejection() {
    let (mock, machine) = expired_login().await;
    let credentials = machine.unattended(mock.grantee());
    let tokens = join_all((0..5).map(|_| token(&credentials))).await;
    assert_eq!((mock.refreshes(), &tokens), (1, &vec![mock.access_token(); 5]));

    let (refusal, rejected) = (unauthorized(), mock.access_token().into());
    let outcomes = join_all((0..5).map(|_| credentials.recover(&refusal, Some(&rejected)))).await;
    assert!(outcomes.iter().all(Result::is_ok));
    credentials.recover(&refusal, Some(&rejected)).await.unwrap();
    assert_eq!((mock.refreshes(), token(&credentials).await), (2, mock.access_token()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_is_due_shortly_before_its_own_lifetime_ends() {
    let (mock, machine) = (Mock::start().await, Machine::new());
    mock.state().token_patch = json!({"expires_in": "100", "token_type": null, "scope": ["a"]});
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let before = now();
    machine.attended(mock.grantee()).login(None).await.unwrap();
    let time = |name: &str| machine.read_record()["tokens"]["expiry"][name].as_u64().unwrap();
    assert!((before..=now()).contains(&(time("expires_at_ms") - 100_000)));
    assert_eq!(time("expires_at_ms") - time("renew_at_ms"), 10_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn odd_lifetimes_cause_no_refresh() {
    let mock = Mock::start().await;
    for lifetime in [json!(0), json!(-1), json!(null), json!(1e30), json!("soon"), json!(3599.5)] {
        mock.state().token_patch = json!({"expires_in": lifetime});
        let machine = Machine::logged_in(&mock).await;
        assert_eq!(token(&machine.unattended(mock.grantee())).await, mock.access_token());
    }
    assert_eq!(mock.refreshes(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_request_names_the_resource_as_the_metadata_wrote_it() {
    let mock = Mock::start().await;
    mock.patch(RESOURCE_DOCUMENT, json!({"resource": mock.origin}));
    let machine = Machine::logged_in(&mock).await;
    machine.expire();
    token(&machine.unattended(mock.grantee())).await;
    assert_eq!(mock.sent("/authorize", "resource"), [mock.origin.as_str()]);
    assert_eq!(mock.sent("/token", "resource"), [mock.origin.as_str(); 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_refresh_token_is_kept_until_a_new_one_is_issued() {
    let mock = Mock::start().await;
    let machine = Machine::logged_in(&mock).await;
    let first = mock.state().refresh_token.clone().unwrap();
    for reply in
        [json!({"refresh_token": null}), json!({"refresh_token": ""}), json!({}), json!({})]
    {
        mock.state().token_patch = reply;
        machine.expire();
        assert_eq!(token(&machine.unattended(mock.grantee())).await, mock.access_token());
    }
    let sent = mock.sent("/token", "refresh_token");
    assert_eq!(sent[1..4], [first.as_str(); 3]);
    assert_ne!(sent[4], first);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refresh_is_stored_even_if_its_caller_has_gone() {
    let (mock, machine) = expired_login().await;
    let oauth = machine.oauth().build();
    let credentials = oauth.credentials(mock.grantee());
    mock.is_stalled.send_replace(true);
    tokio::select! {
        outcome = credentials.token() => panic!("the refresh ended early: {outcome:?}"),
        () = until(|| mock.refreshes() == 1) => drop(credentials),
    }
    mock.is_stalled.send_replace(false);
    oauth.flush().await.unwrap();
    let stored = std::fs::read_to_string(machine.record()).unwrap();
    assert!(stored.contains(mock.state().refresh_token.as_ref().unwrap()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refresh_that_can_not_be_stored_is_kept_in_memory() {
    let (mock, machine) = expired_login().await;
    let obstacle = machine.record().with_extension("draft");
    std::fs::create_dir(&obstacle).unwrap();
    let credentials = machine.unattended(mock.grantee());
    reject(&credentials).await.unwrap();
    std::fs::remove_dir(obstacle).unwrap();
    reject(&credentials).await.unwrap();
    assert_eq!(token(&machine.unattended(mock.grantee())).await, mock.access_token());
    assert_eq!(mock.refreshes(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dead_refresh_token_is_sent_once_and_then_a_login_is_needed() {
    let (mock, machine) = expired_login().await;
    mock.state().refresh_token = None;
    for _ in 0..2 {
        assert!(reject(&machine.unattended(mock.grantee())).await.unwrap_err().needs_login());
    }
    let credentials = machine.attended(mock.grantee());
    reject(&credentials).await.unwrap();
    assert_eq!((token(&credentials).await, mock.refreshes()), (mock.access_token(), 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_refresh_does_not_erase_newer_tokens() {
    let (mock, machine) = expired_login().await;
    mock.state().refresh_token = None;
    mock.is_stalled.send_replace(true);
    let process_without_the_lock = async {
        until(|| mock.refreshes() == 1).await;
        machine.edit_record(|it| it["tokens"] = json!({"access": "newer", "refresh": "newest"}));
        mock.is_stalled.send_replace(false);
    };
    let credentials = machine.unattended(mock.grantee());
    assert_eq!(tokio::join!(token(&credentials), process_without_the_lock).0, "newer");
    assert!(std::fs::read_to_string(machine.record()).unwrap().contains("newest"));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outage_costs_no_login() {
    let (mock, machine) = expired_login().await;
    mock.state().overrides.insert("/token", (503, "back soon"));
    let credentials = machine.attended(mock.grantee());
    for outcome in join_all((0..5).map(|_| credentials.token())).await {
        assert_says(outcome, "HTTP 503 Service Unavailable: back soon");
    }
    mock.state().overrides.clear();
    assert_eq!(token(&credentials).await, mock.access_token());
    assert_eq!((mock.refreshes(), mock.requests("/authorize").len()), (2, 1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_that_is_still_good_is_used_through_an_outage() {
    let (mock, machine) = expired_login().await;
    machine.edit_record(|record| record["tokens"]["expiry"]["expires_at_ms"] = u64::MAX.into());
    mock.state().overrides.insert("/token", (503, ""));
    let credentials = machine.unattended(mock.grantee());
    assert_eq!((token(&credentials).await, mock.refreshes()), (mock.access_token(), 1));
}
