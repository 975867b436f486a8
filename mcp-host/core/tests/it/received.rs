use mcp_host_core::{Message, Received};
use proptest::prelude::*;

fn parts(text: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let outcome = Received::parse_each(text.as_bytes(), |part| {
        parts.push(match part {
            Received::Message(message) => message.to_json(),
            Received::Unreadable(id, error) => format!("{id}: {error}"),
            Received::Noise(text) => format!("noise: {text}"),
        });
    });
    assert_eq!(outcome.is_err(), parts.is_empty(), "{text}");
    parts
}

fn reply(result: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":7,"result":{result}}}"#)
}

#[test]
fn what_common_writers_get_wrong_is_mended() {
    for (written, read) in [
        (
            r#"{"a":[NaN, -Infinity,Infinity],"NaN":"\"NaN"}"#,
            r#"{"a":[null, null,null],"NaN":"\"NaN"}"#,
        ),
        (r#""a\ud83d b\uDE00\ud83d\ud83d\ude00""#, r#""a\ufffd b\ufffd\ufffd\ud83d\ude00""#),
        (r#""\\ud83d\ude00 \\\ud83d""#, r#""\\ud83d\ufffd \\\ufffd""#),
        ("\"a\tb\"", r#""a\u0009b""#),
    ] {
        assert_eq!(parts(&reply(written)), [reply(read)]);
    }
    assert!(Message::parse(reply("NaN").as_bytes()).is_err());
}

#[test]
fn a_message_is_found_among_noise() {
    let done = reply(r#""}""#);
    for noise in ["Working...", "[INFO] 5\" {of} 9", r#"{"level":"info"}"#, "\u{1b}[0m"] {
        assert_eq!(parts(&format!("{noise}{done}")), [format!("noise: {noise}"), done.clone()]);
        assert_eq!(parts(&format!("{done} {noise}")), [done.clone(), format!("noise: {noise}")]);
    }
    assert_eq!(parts(&done.repeat(2)), [&*done, &*done]);
    let question = r#"{"jsonrpc":"2.0","id":1,"method":"roots/list"}"#;
    assert_eq!(parts(&format!("..{question}")), ["noise: ..", question]);
}

#[test]
fn a_log_of_messages_is_not_taken_for_them() {
    for line in [
        r#"got {"jsonrpc":"2.0","id":7,"method":"tools/call"}"#.to_owned(),
        r#"row {"id":7,"result":"won"}"#.to_owned(),
        r#"{"error":"failed","request":{"jsonrpc":"2.0","id":7}}"#.to_owned(),
        format!("got {}", reply(r#"{"roots":[]}"#)),
        format!("got {}", reply(r#"{"action":"accept","content":{}}"#)),
        format!(r#"{{"level":"debug","sent":{}}}"#, reply("{}")),
    ] {
        assert_eq!(parts(&line), [""; 0]);
    }
}

#[test]
fn a_response_past_mending_names_its_request() {
    for text in [
        &reply("{'a': None,}"),
        r#"{"jsonrpc": "2.0", "id": "7", "result": {"id": 8, "text": "cut o"#,
        r#"{"result":{"id":8,"text":"a"}b"},"jsonrpc":"2.0","id":7}"#,
    ] {
        assert_eq!(parts(text), ["7: the server's response is not valid JSON"]);
    }
    let empty = r#"{"jsonrpc":"2.0","id":7}"#;
    assert_eq!(parts(empty), ["7: the server's response is not a JSON-RPC message"]);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn whatever_is_found_is_json_that_any_reader_takes(
        result in r#"("|\\|\\ud83d|\\ude00|\\u|NaN|\{|\}|"a":|é|\t|,){0,8}"#
    ) {
        for part in parts(&reply(&result)).iter().filter(|part| part.starts_with('{')) {
            prop_assert!(serde_json::from_str::<serde_json::Value>(part).is_ok(), "{}", part);
        }
    }
}
