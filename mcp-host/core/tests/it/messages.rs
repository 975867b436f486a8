use mcp_host_core::{Message, RequestId, RpcError};
use proptest::prelude::*;

fn rewritten(text: &str) -> String {
    Message::parse(text.as_bytes()).unwrap().to_json()
}

#[test]
fn payloads_stay_as_written() {
    for text in [
        r#"{"jsonrpc":"2.0","id":1,"result":{"z":123456789012345678901234567890, "a":1.50}}"#,
        r#"{"jsonrpc":"2.0","id":"a","method":"m","params":{"b":1,"a":"\u00e9"}}"#,
        r#"{"jsonrpc":"2.0","method":"m"}"#,
        r#"{"jsonrpc":"2.0","id":1,"error":{"code":-1,"message":"no","data":[1e400]}}"#,
    ] {
        assert_eq!(rewritten(text), text);
    }
}

#[test]
fn slips_with_a_plain_meaning_are_accepted() {
    let result = r#"{"jsonrpc":"2.0","id":1,"result":{}}"#;
    assert_eq!(rewritten(r#"{"id":1,"result":{}}"#), result);
    assert_eq!(rewritten(r#"{"jsonrpc":"2.0","id":1.0,"result":{},"error":null}"#), result);
    assert_eq!(rewritten(&format!("\u{feff}{result}")), result);
    assert_eq!(
        rewritten(r#"{"jsonrpc":"2.0","id":1,"error":"broken"}"#),
        r#"{"jsonrpc":"2.0","id":1,"error":{"code":-32603,"message":"broken"}}"#
    );
    assert_eq!(RequestId::String("7".into()).as_number(), Some(7));
    let latin1 = Message::parse(b"{\"id\":1,\"result\":\"caf\xe9\"}").unwrap();
    assert!(latin1.to_json().contains("caf\u{fffd}"));
}

#[test]
fn log_lines_are_not_messages() {
    for line in [
        r#"{"level":"info","msg":"ready"}"#,
        r#"{"level":"error","error":"no database"}"#,
        r#"{"id":1,"method":"GET","url":"/health"}"#,
        r#"["2.0",1,"m",null,null,null]"#,
        "42",
    ] {
        assert_eq!(Message::parse(line.as_bytes()).unwrap_err().code(), RpcError::INVALID_REQUEST);
    }
    assert_eq!(Message::parse(b"starting up").unwrap_err().code(), RpcError::PARSE_ERROR);
}

#[test]
fn a_batch_is_handed_over_whole_or_not_at_all() {
    let count = |text: &str| {
        let mut count = 0;
        let outcome = Message::parse_each(text.as_bytes(), |_| count += 1);
        (outcome.is_ok(), count)
    };
    assert_eq!(count(r#"[{"id":1,"result":{}},{"jsonrpc":"2.0","method":"m"}]"#), (true, 2));
    assert_eq!(count(r#"[{"id":1,"result":{}},3]"#), (false, 0));
    assert_eq!(count("[]"), (false, 0));
}

#[test]
fn debug_shows_no_payload() {
    for text in [
        r#"{"jsonrpc":"2.0","id":1,"result":"MARK"}"#,
        r#"{"jsonrpc":"2.0","id":1,"method":"m","params":["MARK"]}"#,
        r#"{"jsonrpc":"2.0","id":1,"error":{"code":1,"message":"MARK","data":"MARK"}}"#,
    ] {
        assert!(!format!("{:?}", Message::parse(text.as_bytes()).unwrap()).contains("MARK"));
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn whatever_parses_is_written_back_as_the_same_message(
        text in r#"\{("jsonrpc":"2.0",)?("id":(1|"x"|null|1\.5),)?("method":"m",)?"(params|result|error)":(null|\{\}|"é"|\[1\])\}?"#
    ) {
        if let Ok(message) = Message::parse(text.as_bytes()) {
            prop_assert_eq!(rewritten(&message.to_json()), message.to_json());
        }
    }
}

#[test]
fn a_long_batch_is_refused_without_reading_its_end() {
    let members = |count| r#"{"id":1,"result":{}},"#.repeat(count);
    let mut count = 0;
    let full = format!("[{}]", members(Message::BATCH_LIMIT).trim_end_matches(','));
    Message::parse_each(full.as_bytes(), |_| count += 1).unwrap();
    assert_eq!(count, 1000);

    let long = format!("[{} and no JSON from here on", members(Message::BATCH_LIMIT + 1));
    let error = Message::parse_each(long.as_bytes(), |_| panic!("handed over")).unwrap_err();
    assert_eq!(error.to_string(), "a batch of more than 1,000 messages");
    assert_eq!(error.code(), RpcError::INVALID_REQUEST);
}

#[test]
fn an_id_that_is_an_array_is_refused_without_reading_it() {
    let error = Message::parse(br#"{"jsonrpc":"2.0","id":[0,0, and no JSON"#).unwrap_err();
    assert_eq!(error.code(), RpcError::INVALID_REQUEST);
}
