//! One request in progress, with the differences between the eras hidden.

use serde_json::{Map, Value, json};
use tokio::sync::oneshot;

use super::admission::{Era, meta};
use super::{Engine, Out, Sink};
use crate::{Received, lock};

const LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

pub(super) type Answer = Result<Value, Stop>;

/// An end other than a finished result.
pub(super) enum Stop {
    Error(Value),
    /// A result that is sent as written.
    Raw(String),
    Silence,
}

pub(super) fn error(code: i64, message: &str) -> Stop {
    Stop::Error(json!({"code": code, "message": message}))
}

pub(super) fn reserved(key: &str) -> String {
    format!("io.modelcontextprotocol/{key}")
}

pub(super) fn text(text: impl Into<String>) -> Value {
    json!({"type": "text", "text": text.into()})
}

pub(super) struct Call<'a> {
    pub(super) engine: &'a Engine,
    pub(super) received: &'a Received,
    pub(super) era: Era,
    pub(super) sink: &'a Sink,
}

impl Call<'_> {
    pub(super) fn method(&self) -> &str {
        self.received.method().unwrap_or_default()
    }

    pub(super) fn param(&self, name: &str) -> &str {
        self.received.params()[name].as_str().unwrap_or_default()
    }

    pub(super) fn argument(&self, name: &str) -> &Value {
        &self.received.arguments()[name]
    }

    pub(super) fn is_modern(&self) -> bool {
        matches!(self.era, Era::Modern)
    }

    pub(super) fn server_info(&self) -> Value {
        json!({"name": self.engine.script().name, "title": "Test server", "version": "1.2.3"})
    }

    pub(super) fn reply(&self, answer: Answer) {
        let id = self.received.id();
        match answer {
            Ok(result) => self.sink.result(id, &self.complete(result).to_string()),
            Err(Stop::Raw(result)) => self.sink.result(id, &result),
            Err(Stop::Silence) => {}
            Err(Stop::Error(error)) => {
                let status = match error["code"].as_i64() {
                    Some(-32601) if self.is_modern() => 404,
                    Some(-32021) if self.is_modern() => 400,
                    _ => 200,
                };
                self.sink.error(id, status, &error);
            }
        }
    }

    /// Adds what the modern revision requires of a result.
    fn complete(&self, mut result: Value) -> Value {
        if self.is_modern() {
            result["resultType"] = json!("complete");
            result["_meta"][reserved("serverInfo")] = self.server_info();
            let method = self.method();
            if method.ends_with("/list") || ["server/discover", "resources/read"].contains(&method)
            {
                let script = self.engine.script();
                result["ttlMs"] = json!(script.ttl_ms);
                result["cacheScope"] = json!(script.cache_scope);
            }
        }
        result
    }

    /// Reports progress, if the request carries a token.
    pub(super) fn progress(&self, progress: u64, total: u64) {
        if let Some(token) = self.received.params()["_meta"].get("progressToken") {
            let message = format!("step {progress}");
            let params = json!({
                "progressToken": token, "progress": progress, "total": total, "message": message,
            });
            self.sink.notify("notifications/progress", params);
        }
    }

    /// Sends a log message, if the client's level lets it through.
    pub(super) fn log(&self, level: &str, data: &Value) {
        let floor = match &self.era {
            Era::Modern => meta(self.received, "logLevel").as_str().map(String::from),
            Era::Legacy(session) => lock(&session.state).log_level.clone().or(Some("debug".into())),
        };
        let rank = |level: &str| LEVELS.iter().position(|known| *known == level);
        if floor.is_some_and(|floor| rank(level) >= rank(&floor)) {
            let params = json!({"level": level, "logger": "testkit", "data": data});
            self.sink.notify("notifications/message", params);
        }
    }

    fn client_capabilities(&self) -> Value {
        match &self.era {
            Era::Modern => meta(self.received, "clientCapabilities").clone(),
            Era::Legacy(session) => lock(&session.state).capabilities.clone(),
        }
    }

    /// Fails unless the client declared the capability that a server's request needs.
    pub(super) fn require(&self, question: &Value) -> Result<(), Stop> {
        let method = question["method"].as_str().unwrap_or_default();
        let capability = method.split('/').next().unwrap_or_default();
        if self.client_capabilities()[capability].is_object() {
            return Ok(());
        }
        Err(Stop::Error(json!({
            "code": if self.is_modern() { -32021 } else { -32603 },
            "message": format!("the client did not declare {capability}"),
            "data": {"requiredCapabilities": {capability: {}}},
        })))
    }

    /// Puts questions, a map of key to `{method, params}`, and returns the answers by key.
    ///
    /// A modern client gets `input_required` with `state`, and its retry gets the answers.
    pub(super) async fn ask(&self, questions: Value, state: Option<&str>) -> Answer {
        let questions = questions.as_object().cloned().unwrap_or_default();
        if !self.is_modern() {
            let mut answers = Map::new();
            for (key, question) in questions {
                answers.insert(key, self.request(question).await?);
            }
            return Ok(answers.into());
        }
        let params = self.received.params();
        let answers = &params["inputResponses"];
        if params["requestState"].as_str() == state
            && questions.keys().all(|key| answers[key].is_object())
        {
            return Ok(answers.clone());
        }
        let mut result = json!({"resultType": "input_required"});
        if !questions.is_empty() {
            result["inputRequests"] = questions.into();
        }
        if let Some(state) = state {
            result["requestState"] = state.into();
        }
        Err(Stop::Raw(result.to_string()))
    }

    /// Sends a legacy client a request. Returns its result, or `{"error": …}`.
    async fn request(&self, mut request: Value) -> Answer {
        let session = self.era.session().ok_or(Stop::Silence)?;
        request["jsonrpc"] = json!("2.0");
        // Small numbers, so that they collide with the client's own ids as in the field.
        request["id"] = json!(self.engine.next_number());
        let (asker, response) = oneshot::channel();
        lock(&session.state).questions.insert(request["id"].to_string(), asker);
        self.sink.send(Out::Message(request.to_string()));
        let response = response.await.map_err(|_| Stop::Silence)?;
        Ok(response.get("result").cloned().unwrap_or_else(|| json!({"error": response["error"]})))
    }
}
