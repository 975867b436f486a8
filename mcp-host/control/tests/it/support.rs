use mcp_host::config::Scope;
use mcp_host::{Agent, AgentHandle, Config, Error, Host, InputRequired, Step};
use mcp_host_control::{AuditLog, Control, Rules};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) fn rules(text: &str) -> Rules {
    Rules::parse(text, &Scope::new()).unwrap()
}

pub(crate) fn control(text: &str) -> Control {
    Control::new().rules(rules(text))
}

/// The agent `billing`, whose one server is `s`.
pub(crate) fn agent(entry: Value, control: Control) -> AgentHandle {
    let config = Config::parse(&json!({"mcpServers": {"s": entry}}).to_string()).unwrap();
    let scope = Scope::new().variables([("KEY", "s3cret-\"key\"")]);
    let host = Host::builder(config).scope(scope).interceptor(control).build();
    host.agent(Agent::new("billing").unwrap()).unwrap()
}

/// `ok`, or the error's kind and rule.
pub(crate) fn fate<T>(outcome: Result<T, Error>) -> String {
    match outcome {
        Ok(_) => "ok".to_owned(),
        Err(error) => format!("{} {}", error.kind().as_str(), error.rule().unwrap_or("-")),
    }
}

#[track_caller]
pub(crate) fn interim<T>(step: Result<Step<T>, Error>) -> InputRequired {
    match step.unwrap() {
        Step::InputRequired(input) => input,
        _ => panic!("the call is complete"),
    }
}

/// The same acceptance for each question of `input`.
pub(crate) fn answers(input: &InputRequired) -> Value {
    let questions: Value = serde_json::from_str(input.requests().unwrap().get()).unwrap();
    let answer = json!({"action": "accept", "content": {"name": "Ann"}});
    questions.as_object().unwrap().keys().map(|key| (key, answer.clone())).collect()
}

pub(crate) struct Audit(TempDir);

impl Audit {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn path(&self) -> std::path::PathBuf {
        self.0.path().join("audit.jsonl")
    }

    pub(crate) fn log(&self) -> AuditLog {
        AuditLog::open(self.path()).unwrap()
    }

    pub(crate) fn records(&self) -> Vec<Value> {
        let text = std::fs::read_to_string(self.path()).unwrap();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Of each record, the values that it has under these keys.
    pub(crate) fn brief(&self, keys: &[&str]) -> Vec<String> {
        let brief = |record: &Value| {
            keys.iter().filter_map(|key| record[key].as_str()).collect::<Vec<_>>().join(" ")
        };
        self.records().iter().map(brief).collect()
    }
}
