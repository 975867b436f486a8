//! One line of input. Errors name keys and never repeat a value, which may be a caller's secret.

use mcp_host::{RawObject, User};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::agents::AgentChoice;
use crate::failure::Problem;

pub(super) struct Line {
    pub(super) server: String,
    pub(super) subject: Subject,
    pub(super) arguments: Option<Box<RawValue>>,
    pub(super) agent: Option<AgentChoice>,
    /// `null` replaces the options' user with none.
    pub(super) user: Option<Option<User>>,
    /// `null` replaces the options' caller with none.
    pub(super) metadata: Option<Value>,
}

pub(super) enum Subject {
    Tool(String),
    Resource(String),
    Prompt(String),
}

/// The line's id, which even a bad line may have, and the rest of it.
pub(super) fn parse(
    number: usize,
    text: Result<String, String>,
) -> (Option<Box<RawValue>>, Result<Line, Problem>) {
    let mut id = None;
    let line = text.and_then(|text| {
        let json: &RawValue = serde_json::from_str(&text).map_err(|error| {
            format!("it is not valid JSON: {}", error.to_string().replace("line 1 ", ""))
        })?;
        let object = RawObject::parse(json).ok_or("it is not a JSON object")?;
        id = object.get("id").map(ToOwned::to_owned);
        line(&object)
    });
    (id, line.map_err(|cause| Problem::usage(format!("line {number}: {cause}"))))
}

fn line(object: &RawObject<'_>) -> Result<Line, String> {
    only(
        object,
        &["id", "server", "tool", "resource", "prompt", "arguments", "agent", "user", "metadata"],
    )?;
    let metadata = object.get("metadata").map(|json| serde_json::from_str(json.get()));
    Ok(Line {
        server: member(object, "server", "a string")?.ok_or("`server` is missing")?,
        subject: subject(object)?,
        arguments: object.get("arguments").map(ToOwned::to_owned),
        agent: object.get("agent").filter(|json| json.get() != "null").map(agent).transpose()?,
        user: object.get("user").map(user).transpose()?,
        metadata: metadata.transpose().map_err(|error| format!("`metadata`: {error}"))?,
    })
}

fn subject(object: &RawObject<'_>) -> Result<Subject, String> {
    let name = |key| member(object, key, "a string");
    match (name("tool")?, name("resource")?, name("prompt")?) {
        (Some(tool), None, None) => Ok(Subject::Tool(tool)),
        (None, None, Some(prompt)) => Ok(Subject::Prompt(prompt)),
        (None, Some(_), None) if object.get("arguments").is_some_and(|it| it.get() != "null") => {
            Err("a `resource` takes no `arguments`".to_owned())
        }
        (None, Some(uri), None) => Ok(Subject::Resource(uri)),
        (None, None, None) => Err("`tool`, `resource` or `prompt` is missing".to_owned()),
        _ => Err("only one of `tool`, `resource` and `prompt` may be given".to_owned()),
    }
}

fn agent(json: &RawValue) -> Result<AgentChoice, String> {
    let object = RawObject::parse(json).ok_or("`agent` must be an object")?;
    let choice = || {
        only(&object, &["id", "dir", "passthrough"])?;
        Ok(AgentChoice {
            id: member(&object, "id", "a string")?,
            dir: member(&object, "dir", "a string")?,
            passthrough: member(&object, "passthrough", "true or false")?.unwrap_or(false),
        })
    };
    choice().map_err(|cause: String| format!("in `agent`, {cause}"))
}

fn user(json: &RawValue) -> Result<Option<User>, String> {
    if json.get() == "null" {
        return Ok(None);
    }
    let object = RawObject::parse(json).ok_or("`user` must be an object")?;
    let user = || {
        only(&object, &["id", "claims"])?;
        let id = member::<String>(&object, "id", "a string")?.filter(|id| !id.is_empty());
        let claims = member(&object, "claims", "an object")?.unwrap_or_default();
        Ok(Some(User::new(id.ok_or("`id` is missing")?).with_claims(claims)))
    };
    user().map_err(|cause: String| format!("in `user`, {cause}"))
}

fn member<T: DeserializeOwned>(
    object: &RawObject<'_>,
    key: &str,
    expected: &str,
) -> Result<Option<T>, String> {
    let json = object.get(key).map_or("null", RawValue::get);
    serde_json::from_str(json).map_err(|_| format!("`{key}` must be {expected}"))
}

/// A misspelt key is refused, since a tool must not run without the arguments that were meant.
fn only(object: &RawObject<'_>, keys: &[&str]) -> Result<(), String> {
    match object.iter().find(|(key, _)| !keys.contains(key)) {
        Some((key, _)) => Err(format!("the key `{key:.64}` is not one of {}", keys.join(", "))),
        None => Ok(()),
    }
}
