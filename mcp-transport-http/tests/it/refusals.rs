use std::time::Duration;

use mcp_host_core::{Cause, Delivery, Message, TransportError};
use mcp_host_testkit::{Action, Script};

use crate::support::*;

async fn refusal(status: u16, headers: &[(&str, &str)], body: &str) -> TransportError {
    let error = outcome_of(Action::http(status, headers, body)).await.unwrap_err();
    assert_eq!(error.status().unwrap(), status);
    error
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redirect_is_not_followed_and_the_hint_fits_its_target() {
    let elsewhere = Script::modern().http();
    for (status, location, ending) in [
        (307, format!("/mcp/?key={MARK}"), "add a trailing slash to the URL's path"),
        (308, "/mcp/?key=other".into(), "redirects are not followed"),
        (302, format!("/login?key={MARK}"), "redirects are not followed"),
        (301, format!("{}/?key={MARK}", elsewhere.url()), "it points to another origin"),
    ] {
        let error = refusal(status, &[("location", &location)], &format!("See {location}")).await;
        assert_failure(&error, Delivery::Refused, Cause::Status, "redirects are not followed");
        assert!(error.to_string().ends_with(ending) && error.detail().is_none(), "{error}");
    }
    assert!(elsewhere.record().received().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_keeps_its_challenges_and_body_apart_from_its_message() {
    let challenges = [("www-authenticate", "Basic"), ("www-authenticate", "Bearer scope=\"a\"")];
    let error = refusal(401, &challenges, &format!("{MARK} is wrong\n")).await;
    assert_failure(&error, Delivery::Refused, Cause::Status, "HTTP 401 Unauthorized");
    assert_eq!(error.challenge().unwrap().expose(), "Basic, Bearer scope=\"a\"");
    assert_eq!(error.detail().unwrap().expose(), format!("{MARK} is wrong"));

    let label = format!("text/{MARK}");
    let long = refusal(403, &[("content-type", &label)], &format!("{MARK} ").repeat(50_000)).await;
    let detail = long.detail().unwrap().expose();
    assert!(detail.len() <= 16 << 10 && detail.split(' ').all(|word| word == MARK));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_gives_its_rpc_error_however_it_is_framed() {
    let json = r#"{"jsonrpc":"2.0","id":{id},"error":{"code":-32022,"message":"no"}}"#;
    for (label, body) in [
        (JSON, json.to_owned()),
        (EVENTS, format!("event: message\r\ndata: {json}\r\n\r\n")),
        (EVENTS, format!("data: {}\n\n", json.replace(',', ",\ndata: "))),
        (EVENTS, format!("data: {json}")),
    ] {
        let error = refusal(400, &[label], &body).await;
        assert_eq!(
            (error.delivery(), error.rpc_error().unwrap().code()),
            (Delivery::Refused, -32022)
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn retry_after_is_read_in_seconds_or_as_a_date() {
    let date = ("date", "Sun, 06 Nov 1994 08:49:37 GMT");
    for (value, seconds) in [
        ("120", Some(120.0)),
        ("1.5", Some(1.5)),
        ("Sun, 06 Nov 1994 08:50:07 GMT", Some(30.0)),
        ("Sun, 06 Nov 1994 08:00:00 GMT", Some(0.0)),
        ("9999999999999999999", Some(365.0 * 86400.0)),
        ("-1", None),
        ("soon", None),
    ] {
        let error = refusal(429, &[("retry-after", value), date], "").await;
        assert_failure(&error, Delivery::Refused, Cause::Status, "Too Many Requests");
        assert_eq!(error.retry_after(), seconds.map(Duration::from_secs_f64), "{value}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_is_named_by_status_and_type_and_never_quoted() {
    let (html, page) = ([("content-type", "Text/HTML; charset=utf-8")], "<h1>Sign in</h1>");
    for (status, delivery, cause, words) in [
        (200, Delivery::Unknown, Cause::Protocol, "HTTP 200 OK (text/html)"),
        (404, Delivery::Refused, Cause::Status, "HTTP 404 Not Found (text/html)"),
        (502, Delivery::Unknown, Cause::Status, "HTTP 502 Bad Gateway (text/html)"),
    ] {
        let error = refusal(status, &html, page).await;
        assert_failure(&error, delivery, cause, words);
        assert!(error.detail().is_none());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_error_is_a_response_only_if_it_names_the_request() {
    let body = r#"{"jsonrpc":"2.0","id":{id},"error":{"code":-32603,"message":"broke"}}"#;
    let own = outcome_of(Action::http(500, &[JSON], body)).await;
    assert!(matches!(own, Ok(Message::Response { outcome: Err(_), .. })), "{own:?}");

    let error = refusal(500, &[JSON], &body.replace("{id}", "null")).await;
    assert_failure(&error, Delivery::Unknown, Cause::Status, "HTTP 500");
    assert_eq!(error.rpc_error().unwrap().message(), "broke");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_whose_body_breaks_off_is_still_a_refusal() {
    let cut = "HTTP/1.1 401 \r\ncontent-length: 100\r\n\r\nbad token marked-sec";
    let error = outcome_of(Action::Bytes(cut.into())).await.unwrap_err();
    assert_failure(&error, Delivery::Refused, Cause::Status, "HTTP 401");
    assert_eq!(error.detail().unwrap().expose(), "bad token");
}
