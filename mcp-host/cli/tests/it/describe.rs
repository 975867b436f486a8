use mcp_host_testkit::Script;
use serde_json::{Value, json};

use crate::support::Sandbox;

fn definition() -> Value {
    let filter = json!({"type": "object", "required": ["status"], "properties": {
        "status": {"enum": ["new", "open", "held", "won", "lost", "void", "gone"], "description": "Its stage."},
        "any_of": {"type": "array", "items": {"$ref": "#/$defs/Filter"}},
    }});
    json!({
        "name": "search",
        "description": "Finds \u{1b}[2J deals.\n\nSecond paragraph.",
        "annotations": {"readOnlyHint": true},
        "inputSchema": {"type": "object", "$defs": {"Filter": filter}, "required": ["q", "filter", "ids"], "properties": {
            "q": {"type": "string", "examples": ["@it's $(id)"]},
            "limit": {"type": "integer", "default": 10, "maximum": 50},
            "ids": {"type": "array", "items": {"type": "integer"}},
            "filter": {"$ref": "#/$defs/Filter"},
        }},
        "outputSchema": {"type": "object", "properties": {
            "hits": {"type": "array", "items": {"type": "object", "properties": {"id": {"type": "string"}}}},
        }},
    })
}

#[test]
fn it_shows_every_field_and_a_call_that_works() {
    let server = Script::modern().tool(definition()).http();
    let sandbox = Sandbox::with_servers([("crm", server.entry())]);
    let mut text = sandbox.run("-c mcp.json describe crm search").exits(0);
    for part in [
        "Finds \\u{1b}[2J deals.",
        "Second paragraph.",
        "limit  integer, default 10, maximum 50",
        "filter.status  \"new\" | ",
        "Its stage.",
        "\"void\", \"gone\".",
        "filter.any_of  object[], with the fields of filter",
        "hits[].id  string",
        "it changes nothing",
    ] {
        text = text.prints(part);
    }
    let example = text.stdout.lines().last().unwrap().trim().strip_prefix("mcp-host ").unwrap();
    sandbox.run(example).exits(0);
    let sent = json!({"q": "@it's $(id)", "filter": {"status": "new"}, "ids": []});
    assert_eq!(server.record().runs("search")[0].arguments(), &sent);
    assert_eq!(
        sandbox.run("-c mcp.json describe crm__search --json").exits(0).json(),
        definition()
    );
    sandbox.run("-c mcp.json describe crm serach").exits(2).says("did you mean `search`?");
}

#[test]
fn a_schema_that_multiplies_is_cut_short() {
    let level = |next: usize| {
        let next = json!({"$ref": format!("#/$defs/{next}")});
        json!({"type": "object", "required": ["a", "b"], "properties": {"a": next, "b": next}})
    };
    let mut schema = level(0);
    schema["$defs"] = (0..60).map(|n| (n.to_string(), level(n + 1))).collect();
    let server = Script::modern().tool(json!({"name": "vast", "inputSchema": schema})).http();
    let sandbox = Sandbox::with_servers([("s", server.entry())]);
    sandbox.run("-c mcp.json describe s vast").exits(0).prints("and more, which --json shows");
}
