//! Definitions and results in the forms of models' APIs.

use mcp_host::Provider::{Anthropic, Gemini, OpenAi};
use mcp_host::{Error, ErrorKind, Provider, Tool, ToolResult};
use serde_json::value::RawValue;
use serde_json::{Value, json};

fn tool(server: &str, schema: Value) -> Tool {
    Tool::new(server, json!({"name": "t", "description": "Does it.", "inputSchema": schema}))
        .unwrap()
}

fn defined(provider: Provider, schema: Value) -> Value {
    provider.tool(&tool("s", schema)).unwrap().get().parse().unwrap()
}

/// What becomes of one property's schema.
fn property(provider: Provider, schema: &Value) -> Value {
    let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/node"}}});
    let definitions = json!({"node": node, "a b": {"type": "string", "description": "Text."}});
    let all = defined(provider, json!({"properties": {"p": schema}, "$defs": definitions}));
    let schemas = [&all["function"]["parameters"], &all["input_schema"], &all["parameters"]];
    schemas.into_iter().find(|it| it.is_object()).unwrap()["properties"]["p"].clone()
}

#[test]
fn each_api_gets_its_own_shape_with_the_parameters_in_order() {
    let schema =
        r#"{"type":"object","properties":{"z":{"type":"string"},"a":{}},"required":["z"]}"#;
    let written = RawValue::from_string(format!(r#"{{"name":"t","inputSchema":{schema}}}"#));
    let tool = Tool::new("s", written.unwrap()).unwrap();
    let function = format!(r#"{{"name":"s__t","parameters":{schema}}}"#);
    let text = |provider: Provider| provider.tool(&tool).unwrap().get().to_owned();
    assert_eq!(text(OpenAi), format!(r#"{{"type":"function","function":{function}}}"#));
    assert_eq!(text(Anthropic), format!(r#"{{"name":"s__t","input_schema":{schema}}}"#));
    assert_eq!(text(Gemini), function);
    assert_eq!(defined(Gemini, json!({})), json!({"name": "s__t", "description": "Does it."}));
    let empty = json!({"type": "object", "properties": {}});
    assert_eq!(defined(OpenAi, json!({}))["function"]["parameters"], empty);
}

#[test]
fn json_schema_is_made_valid() {
    for (written, expected) in [
        (json!({"$ref": "#/$defs/node"}), json!({"$ref": "#/$defs/node"})),
        (json!({"$ref": "#/nowhere"}), json!({"description": r##"Schema: {"$ref":"#/nowhere"}"##})),
        (json!({"type": "array"}), json!({"type": "array", "items": {}})),
        (json!({"items": [{"const": 1}]}), json!({"prefixItems": [{"const": 1}]})),
        (json!({"minimum": 1, "exclusiveMinimum": true}), json!({"exclusiveMinimum": 1})),
        (
            json!({"description": "N.", "type": "int", "required": true, "title": null}),
            json!({"description": "N.\nSchema: {\"required\":true,\"type\":\"int\"}"}),
        ),
    ] {
        assert_eq!(property(OpenAi, &written), expected, "{written}");
    }
}

#[test]
fn gemini_gets_openapi_and_the_rest_in_words() {
    let cut =
        json!({"type": "object", "description": r##"Schema: {"recursive $ref":"#/$defs/node"}"##});
    let text = json!({"type": "string", "description": "Text."});
    for (written, expected) in [
        (json!({"allOf": [{"$ref": "#/$defs/a%20b"}]}), text),
        (json!({"$ref": "#/$defs/node"}), json!({"type": "object", "properties": {"next": cut}})),
        (json!({"type": ["string", "null"]}), json!({"type": "string", "nullable": true})),
        (
            json!({"anyOf": [{"type": "integer"}, {"type": "null"}]}),
            json!({"type": "integer", "nullable": true}),
        ),
        (
            json!({"type": ["string", "array"], "items": {"const": "a"}}),
            json!({"anyOf": [
                {"type": "string"}, {"type": "array", "items": {"type": "string", "enum": ["a"]}},
            ]}),
        ),
        (
            json!({"type": "integer", "enum": [1, 2], "multipleOf": 1}),
            json!({"type": "integer", "description": r#"Schema: {"enum":[1,2],"multipleOf":1}"#}),
        ),
        (
            json!({"type": "object", "additionalProperties": false, "required": ["x"]}),
            json!({"type": "object", "description": r#"Schema: {"required":["x"]}"#}),
        ),
    ] {
        assert_eq!(property(Gemini, &written), expected, "{written}");
    }
}

#[test]
fn a_union_at_the_top_becomes_one_object() {
    let by = |kind: &str| json!({"properties": {"by": {"enum": [kind]}, kind: {"type": "string"}}, "required": ["by", kind]});
    let schema = json!({"oneOf": [{"$ref": "#/$defs/id"}, by("name")], "$defs": {"id": by("id")}});
    for (provider, member) in [(Anthropic, "input_schema"), (Gemini, "parameters")] {
        let definition = defined(provider, schema.clone());
        let top = &definition[member];
        assert_eq!(
            Vec::from_iter(top["properties"].as_object().unwrap().keys()),
            ["by", "id", "name"]
        );
        assert_eq!(top["properties"]["by"]["anyOf"][1]["enum"], json!(["name"]));
        assert_eq!((&top["required"], top.get("oneOf")), (&json!(["by"]), None));
        let description = definition["description"].as_str().unwrap();
        assert!(description.starts_with("Does it.\nSchema: {\"oneOf\":"), "{description}");
    }
}

#[test]
fn only_a_tool_that_cannot_be_expressed_is_left_out() {
    let odd =
        |required: &[&str]| json!({"properties": {"$top": {}, "q": {}}, "required": required});
    let tools = [tool("a", odd(&["$top"])), tool("b", odd(&[])), tool("7z", json!({}))];
    let counts = [OpenAi, Anthropic, Gemini].map(|provider| provider.tools(&tools).len());
    assert_eq!(counts, [3, 2, 2]);
    assert!(Anthropic.tool(&tools[0]).unwrap_err().to_string().contains("parameter named `$top`"));
    assert!(Gemini.tool(&tools[2]).unwrap_err().to_string().contains("rename the server"));
    assert_eq!(defined(Anthropic, odd(&[]))["input_schema"]["properties"], json!({"q": {}}));
    assert!(defined(Gemini, odd(&[]))["parametersJsonSchema"]["properties"]["$top"].is_object());
}

#[test]
fn references_that_multiply_are_not_written_out() {
    let mut definitions = json!({"d25": {"type": "string"}});
    for level in 0..25 {
        let next = json!({"$ref": format!("#/$defs/d{}", level + 1)});
        definitions[format!("d{level}")] = json!({"properties": {"a": next, "b": next}});
    }
    let schema = json!({"properties": {"p": {"$ref": "#/$defs/d0"}}, "$defs": definitions});
    assert_eq!(defined(Gemini, schema)["parametersJsonSchema"]["$defs"], definitions);
}

#[test]
fn results_hold_the_media_that_each_api_takes() {
    let content = json!([
        {"type": "text", "text": "See:"},
        {"type": "text", "text": " "},
        {"type": "image", "mimeType": "image/PNG", "data": "AAAA"},
    ]);
    let result = ToolResult::new(json!({"content": content})).unwrap();
    let [openai, anthropic, gemini] =
        [OpenAi, Anthropic, Gemini].map(|it| it.result("1", "s__t", Ok(&result)));
    let text = "See:\n[3 bytes of image/PNG, which can't be shown here]";
    assert_eq!(openai, json!({"role": "tool", "tool_call_id": "1", "content": text}));
    let source = json!({"type": "base64", "media_type": "image/png", "data": "AAAA"});
    assert_eq!(anthropic["content"], json!([content[0], {"type": "image", "source": source}]));
    let parts = json!([{"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]);
    let response =
        json!({"id": "1", "name": "s__t", "response": {"output": "See:"}, "parts": parts});
    assert_eq!(gemini, json!({"functionResponse": response}));

    let error = Error::new(ErrorKind::Denied, "no");
    let [openai, anthropic, gemini] =
        [OpenAi, Anthropic, Gemini].map(|it| it.result("", "s__t", Err(&error)));
    assert_eq!((&openai["content"], &anthropic["is_error"]), (&json!("Error: no"), &json!(true)));
    assert_eq!(gemini["functionResponse"], json!({"name": "s__t", "response": {"error": "no"}}));
}
