//! The tools, resources and prompts that the official conformance suite looks for by name.

use std::time::Duration;

use serde_json::{Map, Value, json};

use super::call::{Answer, Call, error, text};
use super::methods::{self, PIXEL};
use super::tools::{define, elicitation, image, list_roots, said, sampling};

const TOOLS: [(&str, &str); 25] = [
    ("test_simple_text", ""),
    ("test_image_content", ""),
    ("test_audio_content", ""),
    ("test_embedded_resource", ""),
    ("test_multiple_content_types", ""),
    ("test_error_handling", ""),
    ("test_tool_with_logging", ""),
    ("test_logging_tool", ""),
    ("test_tool_with_progress", ""),
    ("test_trigger_tool_change", ""),
    ("test_trigger_prompt_change", ""),
    ("test_sampling", "prompt:string"),
    ("test_missing_capability", ""),
    ("test_elicitation", "message:string"),
    ("test_streaming_elicitation", ""),
    ("test_elicitation_sep1034_defaults", ""),
    ("test_elicitation_sep1330_enums", ""),
    ("test_input_required_result_elicitation", ""),
    ("test_input_required_result_sampling", ""),
    ("test_input_required_result_list_roots", ""),
    ("test_input_required_result_request_state", ""),
    ("test_input_required_result_tampered_state", ""),
    ("test_input_required_result_multiple_inputs", ""),
    ("test_input_required_result_multi_round", ""),
    ("test_input_required_result_capabilities", ""),
];

const PROMPTS: [(&str, &[&str]); 5] = [
    ("test_simple_prompt", &[]),
    ("test_prompt_with_arguments", &["arg1", "arg2"]),
    ("test_prompt_with_embedded_resource", &["resourceUri"]),
    ("test_prompt_with_image", &[]),
    ("test_input_required_result_prompt", &[]),
];

const ABOUT: &str = "For the conformance suite.";
const PAUSE: Duration = Duration::from_millis(50);

/// A WAV file with no samples, in base64.
const SILENCE: &str = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA=";

/// Answers the requests that concern the suite's items, and leaves the rest.
pub(super) async fn dispatch(call: &Call<'_>) -> Option<Answer> {
    Some(match call.method() {
        "tools/list" => methods::page(call, tools(call)),
        "tools/call" if TOOLS.iter().any(|(name, _)| *name == call.param("name")) => {
            tool(call).await
        }
        "resources/list" => methods::page(call, resources()),
        "resources/templates/list" => {
            let template = json!({"uriTemplate": "test://template/{id}/data", "name": "data"});
            methods::page(call, vec![template])
        }
        "resources/read" => read(call),
        "prompts/list" => methods::page(call, prompts()),
        "prompts/get" => prompt(call).await,
        _ => return None,
    })
}

fn tools(call: &Call<'_>) -> Vec<Value> {
    let own = TOOLS.into_iter().map(|(name, parameters)| define((name, ABOUT, parameters)));
    own.chain(super::tools::visible(call.engine, call.received)).collect()
}

fn embedded(uri: &str) -> Value {
    json!({"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": ABOUT}})
}

async fn tool(call: &Call<'_>) -> Answer {
    let mut content = vec![text("Done")];
    match call.param("name").trim_start_matches("test_") {
        "simple_text" => {}
        "image_content" => content = vec![image()],
        "audio_content" => {
            content = vec![json!({"type": "audio", "data": SILENCE, "mimeType": "audio/wav"})];
        }
        "embedded_resource" => content = vec![embedded("test://embedded-resource")],
        "multiple_content_types" => content.extend([image(), embedded("test://mixed")]),
        "error_handling" => return Ok(json!({"isError": true, "content": [text("Failed")]})),
        "tool_with_logging" | "logging_tool" => {
            for stage in ["started", "working", "finished"] {
                call.log("info", &json!(stage));
                tokio::time::sleep(PAUSE).await;
            }
        }
        "tool_with_progress" => {
            for percent in [0, 50, 100] {
                call.progress(percent, 100);
                tokio::time::sleep(PAUSE).await;
            }
        }
        "trigger_tool_change" => announce_change(call, "tools"),
        "trigger_prompt_change" => announce_change(call, "prompts"),
        name => {
            let answers = match name.strip_prefix("input_required_result_") {
                Some(name) => rounds(call, name).await?,
                None => one_question(call, name).await?,
            };
            return Ok(said(format!("state-ok: {answers}")));
        }
    }
    Ok(json!({"content": content}))
}

fn announce_change(call: &Call<'_>, list: &str) {
    call.engine.broadcast(&format!("notifications/{list}/list_changed"), Value::Null);
}

fn form(message: &str, properties: Value) -> Value {
    elicitation(message, &json!({"type": "object", "properties": properties}))
}

fn field(name: &str, kind: &str) -> Value {
    form(&format!("Please give: {name}"), json!({name: {"type": kind}}))
}

async fn one_question(call: &Call<'_>, name: &str) -> Answer {
    let string = |name| call.argument(name).as_str().unwrap_or(ABOUT);
    let question = match name {
        "sampling" | "missing_capability" => sampling(string("prompt")),
        "elicitation_sep1034_defaults" => form(ABOUT, fields_with_defaults()),
        "elicitation_sep1330_enums" => form(ABOUT, fields_with_choices()),
        _ => form(
            string("message"),
            json!({"username": {"type": "string"}, "email": {"type": "string"}}),
        ),
    };
    call.require(&question)?;
    call.ask(json!({"answer": question}), None).await
}

fn fields_with_defaults() -> Value {
    let states = ["active", "inactive", "pending"];
    json!({
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": states, "default": "active"},
        "verified": {"type": "boolean", "default": true},
    })
}

fn fields_with_choices() -> Value {
    let series = |stem: &str| [1, 2, 3].map(|number| format!("{stem}{number}"));
    let titled = series("value").map(|value| json!({"const": value, "title": value}));
    json!({
        "untitledSingle": {"type": "string", "enum": series("option")},
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": series("opt"), "enumNames": series("Name ")},
        "untitledMulti": {"type": "array", "items": {"type": "string", "enum": series("option")}},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    })
}

async fn rounds(call: &Call<'_>, name: &str) -> Answer {
    let state = call.param("requestState");
    if !["", "first", "second"].contains(&state) {
        return Err(error(-32602, "requestState was not issued by this server"));
    }
    let every_kind = json!({
        "user_name": field("name", "string"), "greeting": sampling(ABOUT), "client_roots": list_roots(),
    });
    match name {
        "elicitation" => call.ask(json!({"user_name": field("name", "string")}), None).await,
        "sampling" => call.ask(json!({"capital_question": sampling(ABOUT)}), None).await,
        "list_roots" => call.ask(json!({"client_roots": list_roots()}), None).await,
        "multiple_inputs" => call.ask(every_kind, Some("first")).await,
        "multi_round" => {
            if state != "second" {
                call.ask(json!({"step1": field("name", "string")}), Some("first")).await?;
            }
            call.ask(json!({"step2": field("color", "string")}), Some("second")).await
        }
        "capabilities" => {
            let mut declared = every_kind.as_object().cloned().unwrap_or_else(Map::new);
            declared.retain(|_, question| call.require(question).is_ok());
            call.ask(declared.into(), None).await
        }
        _ => call.ask(json!({"confirm": field("ok", "boolean")}), Some("first")).await,
    }
}

fn resources() -> Vec<Value> {
    let resource =
        |name| json!({"uri": format!("test://{name}"), "name": name, "description": ABOUT});
    ["static-text", "static-binary", "watched-resource"].map(resource).into()
}

fn read(call: &Call<'_>) -> Answer {
    let uri = call.param("uri");
    let id = uri.strip_prefix("test://template/").and_then(|rest| rest.strip_suffix("/data"));
    match (uri, id) {
        ("test://static-text" | "test://watched-resource", _) => {
            methods::contents(call, "text/plain", "text", ABOUT)
        }
        ("test://static-binary", _) => methods::contents(call, "image/png", "blob", PIXEL),
        (_, Some(id)) => {
            methods::contents(call, "application/json", "text", &json!({"id": id}).to_string())
        }
        _ => Err(methods::not_found(call)),
    }
}

fn prompts() -> Vec<Value> {
    let prompt = |(name, arguments): (&str, &[&str])| {
        let arguments: Vec<_> =
            arguments.iter().map(|name| json!({"name": name, "required": true})).collect();
        json!({"name": name, "description": ABOUT, "arguments": arguments})
    };
    PROMPTS.map(prompt).into()
}

async fn prompt(call: &Call<'_>) -> Answer {
    let content = match call.param("name") {
        "test_simple_prompt" => text(ABOUT),
        "test_prompt_with_arguments" => text(call.received.arguments().to_string()),
        "test_prompt_with_embedded_resource" => {
            embedded(call.argument("resourceUri").as_str().unwrap_or_default())
        }
        "test_prompt_with_image" => image(),
        "test_input_required_result_prompt" => {
            let question = json!({"user_context": field("context", "string")});
            text(call.ask(question, None).await?.to_string())
        }
        _ => return Err(error(-32602, "Unknown prompt")),
    };
    Ok(json!({"messages": [{"role": "user", "content": content}]}))
}
