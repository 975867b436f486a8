//! Definitions and results, made without a server.

use mcp_host::{ErrorKind, Part, Tool, ToolResult};
use serde_json::json;

use crate::support::fails;

fn text(text: &str) -> Part {
    Part::Text(text.to_owned())
}

#[test]
fn hints_have_the_specifications_defaults() {
    let hints = |annotations| {
        let tool = Tool::new("s", json!({"name": "t", "annotations": annotations})).unwrap();
        [tool.is_read_only(), tool.is_destructive(), tool.is_idempotent(), tool.is_open_world()]
    };
    assert_eq!(hints(json!(null)), [false, true, false, true]);
    assert_eq!(
        hints(json!({"readOnlyHint": "yes", "destructiveHint": false})),
        [false, false, false, true]
    );
    assert_eq!(
        hints(json!({"readOnlyHint": true, "openWorldHint": false})),
        [true, false, true, false]
    );

    let titled = Tool::new("s", json!({"name": "t", "annotations": {"title": "T"}})).unwrap();
    assert_eq!((titled.catalogue_name(), titled.title().as_deref()), ("s__t", Some("T")));
    fails(Tool::new("s", json!({"title": "T"})), ErrorKind::Usage, &["`name`"]);
}

#[test]
fn a_rendering_loses_nothing() {
    let link = json!({"type": "resource_link", "uri": "a://b"});
    let result = ToolResult::new(json!({"structuredContent": {"n": 1}, "content": [
        {"type": "text", "text": "hi"},
        {"type": "image", "mimeType": "image/png", "data": "AAAA"},
        {"type": "resource", "resource": {"uri": "a://c", "text": "inside"}},
        link,
    ]}));
    let image = Part::Media { mime_type: "image/png".into(), base64: "AAAA".into() };
    let rest = ["Resource a://c:", "inside", &link.to_string(), r#"{"n":1}"#].map(text);
    assert_eq!(result.unwrap().render(), [[text("hi"), image].as_slice(), &rest].concat());

    let repeated = json!({"structuredContent": {"n": 1}, "content": [{"type": "text", "text": "{ \"n\": 1 }"}]});
    assert_eq!(ToolResult::new(repeated).unwrap().render().len(), 1);
    assert_eq!(ToolResult::from_text("hi").render(), [text("hi")]);
}

#[test]
fn base64_is_read_in_every_spelling() {
    for written in ["+/+/QQ==", "-_-_QQ", "+/+/\r\nQQ==\n", "data:image/png;base64,+/+/QQ=="] {
        let result =
            ToolResult::new(json!({"content": [{"type": "image", "data": written}]})).unwrap();
        assert_eq!(result.content()[0].base64().unwrap(), "+/+/QQ==");
    }
}
