//! The demo's two servers, one of each era. Each keeps a record of what reaches it.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Uri};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::failure::{Exit, Outcome};
use crate::ui;

/// The resource under which the child gives out its record.
pub(super) const RECORD_URI: &str = "demo://record";

/// One tool call as a server saw it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Received {
    /// The child's process, or the request's path.
    pub(super) at: String,
    pub(super) facts: Vec<(String, String)>,
}

impl Received {
    fn new(at: String, mut facts: Vec<(String, String)>, params: &Value) -> Self {
        let tool = params["name"].as_str().unwrap_or_default();
        facts.push(("call".to_owned(), format!("{tool} {}", params["arguments"])));
        Self { at, facts }
    }
}

/// `notes`, on this process's stdin and stdout.
pub(crate) fn serve_stdio(words: &[String]) -> Outcome {
    let file = std::env::var("NOTES_FILE").unwrap_or_default();
    let token = std::env::var("CRM_TOKEN").unwrap_or_else(|_| "(not set)".to_owned());
    let facts = [("argument", words.join(" ")), ("NOTES_FILE", file), ("CRM_TOKEN", token)];
    let facts = facts.map(|(name, value)| (name.to_owned(), value));
    let mut record = Vec::new();
    for line in io::stdin().lines().map_while(Result::ok) {
        let request: Value = serde_json::from_str(&line).unwrap_or_default();
        let result = match request["method"].as_str() {
            Some("initialize") => Some(json!({
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}, "resources": {}},
                "serverInfo": {"name": "notes", "version": "1"},
            })),
            Some("tools/list") => Some(json!({"tools": [tool("add", "text")]})),
            Some("tools/call") => {
                let process = format!("process {}", std::process::id());
                record.push(Received::new(process, facts.to_vec(), &request["params"]));
                Some(json!({"content": [text(format!("saved as note {}", record.len()))]}))
            }
            Some("resources/read") => {
                Some(json!({"contents": [{"uri": RECORD_URI, "text": json!(record).to_string()}]}))
            }
            _ => None,
        };
        if request.get("id").is_some() {
            ui::print(reply(&request, result))?;
        }
    }
    Ok(Exit::Done)
}

/// `crm`, on a loopback port. It answers at every path, and runs until the runtime ends.
pub(super) struct Crm {
    pub(super) port: u16,
    record: Arc<Mutex<CrmRecord>>,
}

#[derive(Clone, Default)]
pub(super) struct CrmRecord {
    pub(super) calls: Vec<Received>,
    /// The path of every request.
    pub(super) paths: Vec<String>,
}

impl Crm {
    pub(super) async fn start() -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let crm = Self { port: listener.local_addr()?.port(), record: Arc::default() };
        let router = Router::new().fallback(answer).with_state(Arc::clone(&crm.record));
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(crm)
    }

    pub(super) fn record(&self) -> CrmRecord {
        self.record.lock().clone()
    }
}

async fn answer(
    State(record): State<Arc<Mutex<CrmRecord>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> impl axum::response::IntoResponse {
    let (request, mut record) =
        (serde_json::from_str::<Value>(&body).unwrap_or_default(), record.lock());
    record.paths.push(uri.path().to_owned());
    let result = match request["method"].as_str() {
        Some("server/discover") => Some(json!({
            "resultType": "complete", "ttlMs": 60_000, "cacheScope": "private",
            "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
        })),
        Some("tools/list") => Some(json!({
            "resultType": "complete", "ttlMs": 60_000, "cacheScope": "private",
            "tools": [tool("find", "name"), tool("delete", "name")],
        })),
        Some("tools/call") => {
            let value =
                |name| headers.get(name).and_then(|it| it.to_str().ok()).unwrap_or("(not sent)");
            let facts =
                ["Authorization", "X-User-Id"].map(|it| (it.to_owned(), value(it).to_owned()));
            let params = &request["params"];
            record.calls.push(Received::new(format!("POST {}", uri.path()), facts.into(), params));
            let name = params["arguments"]["name"].as_str().unwrap_or_default();
            Some(
                json!({"resultType": "complete", "content": [text(format!("{name} is a customer"))]}),
            )
        }
        _ => None,
    };
    ([(CONTENT_TYPE, "application/json")], reply(&request, result))
}

fn tool(name: &str, parameter: &str) -> Value {
    let properties = json!({parameter: {"type": "string"}});
    let schema = json!({"type": "object", "properties": properties, "required": [parameter]});
    json!({"name": name, "inputSchema": schema})
}

fn text(text: String) -> Value {
    json!({"type": "text", "text": text})
}

fn reply(request: &Value, result: Option<Value>) -> String {
    let mut reply = json!({"jsonrpc": "2.0", "id": request["id"]});
    match result {
        Some(result) => reply["result"] = result,
        None => reply["error"] = json!({"code": -32601, "message": "Method not found"}),
    }
    ui::json_line(&reply)
}
