use mcp_host_testkit::Script;
use serde_json::{Value, json};

use crate::support::*;

/// What a client of this revision is told of `item`.
async fn listed(revision: &'static str, method: &str, member: &str, item: Value) -> Value {
    let server = Script::legacy().rule(answers(method, json!({member: [item]}))).http();
    let served = Served::open(builder([("s", server.entry())]).only_server("s")).await;
    served.client(revision).start().await.result(method, json!({})).await[member][0].take()
}

#[tokio::test(flavor = "multi_thread")]
async fn members_that_strict_clients_reject_are_left_out_and_the_rest_stay() {
    let icons = json!([{"src": "a", "mimeType": null, "sizes": "48x48", "theme": "dark"}, {}, 1]);
    let tool = json!({"name": "t", "icons": icons, "_meta": {"mine": null}, "other": 1,
        "annotations": {"readOnlyHint": "yes", "title": null, "idempotentHint": true}});
    assert_eq!(
        listed(LEGACY, "tools/list", "tools", tool).await,
        json!({"name": "t", "icons": [{"src": "a", "theme": "dark"}], "_meta": {"mine": null},
            "other": 1, "annotations": {"idempotentHint": true}, "inputSchema": {"type": "object"}})
    );
    let prompt = json!({"name": "p", "arguments": [{"name": "a", "required": null}, {"name": 1}]});
    let prompt = listed(MODERN, "prompts/list", "prompts", prompt).await;
    assert_eq!(prompt, json!({"name": "p", "arguments": [{"name": "a"}]}));
    for (time, is_kept) in [
        ("2026-01-02T03:04:05.5Z", true),
        ("2026-01-02T03:04:05-08:00", true),
        ("2026-01-02T03:04:05", false),
        ("2026-02-30T03:04:05Z", false),
        ("yesterday", false),
    ] {
        let annotations = json!({"lastModified": time, "priority": 2, "audience": ["user", "all"]});
        let resource =
            json!({"uri": "x://y", "size": "1", "mimeType": null, "annotations": annotations});
        let mut expected =
            json!({"uri": "x://y", "name": "x://y", "annotations": {"audience": ["user"]}});
        if is_kept {
            expected["annotations"]["lastModified"] = time.into();
        }
        assert_eq!(listed(LEGACY, "resources/list", "resources", resource).await, expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_schema_keeps_its_meaning_in_the_forms_that_a_legacy_client_takes() {
    let with = |any: Value, none: Value, inner: Value| {
        let list = json!({"type": "array", "items": {"anyOf": [inner]}});
        let properties =
            json!({"any": any, "none": none, "list": list, "default": {"default": null}});
        json!({"type": "object", "properties": properties, "additionalProperties": false})
    };
    let odd = with(json!(true), json!(false), json!({"title": null, "enum": [null]}));
    let tool = json!({"name": "t", "inputSchema": odd, "outputSchema": odd});
    for (revision, any, none) in
        [(LEGACY, json!({}), json!({"not": {}})), (MODERN, json!(true), json!(false))]
    {
        let tool = listed(revision, "tools/list", "tools", tool.clone()).await;
        let expected = with(any, none, json!({"enum": [null]}));
        assert_eq!([&tool["inputSchema"], &tool["outputSchema"]], [&expected; 2]);
    }
    for (reference, is_kept) in [("#/$defs/a%20b", true), ("#/$defs/gone", false)] {
        let schema = json!({"type": "object", "properties": {"x": {"$ref": reference}}, "$defs": {"a b": {}}});
        let tool =
            listed(LEGACY, "tools/list", "tools", json!({"name": "t", "outputSchema": schema}))
                .await;
        assert_eq!(tool["outputSchema"].is_object(), is_kept, "{tool}");
    }
}
