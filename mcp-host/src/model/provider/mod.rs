//! Tools and results in the forms that models' APIs take.

mod keywords;
mod results;
mod rules;
mod schema;
mod top;
mod tree;

use serde_json::value::RawValue;

use self::rules::{ANTHROPIC, GEMINI, GEMINI_JSON_SCHEMA, OPENAI, Rules};
use self::tree::{Json, Object};
use super::json::to_raw;
use super::{Error, ErrorKind, Tool};

/// An API for models that can call tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Provider {
    /// OpenAI's Chat Completions, without `strict`.
    OpenAi,
    /// Anthropic's Messages.
    Anthropic,
    /// Gemini's `generateContent`. The definitions go into a tool's `functionDeclarations`.
    Gemini,
}

impl Provider {
    /// The tools' definitions, for a request's `tools`. One that this API would refuse is left out,
    /// with a logged warning, since it would fail the whole request.
    pub fn tools<'a>(self, tools: impl IntoIterator<Item = &'a Tool>) -> Vec<Box<RawValue>> {
        let definitions = tools.into_iter().map(|tool| self.tool(tool));
        definitions
            .filter_map(|it| it.inspect_err(|error| tracing::warn!("{error}")).ok())
            .collect()
    }

    /// One tool's definition under its catalogue name, or why this API can't take it. What its
    /// schema loses is written into the nearest description.
    pub fn tool(self, tool: &Tool) -> Result<Box<RawValue>, Error> {
        let definition = match self {
            Self::OpenAi => define(tool, &OPENAI).map(|function| {
                let members = [("type", "function".into()), ("function", Json::Object(function))];
                tree::object(members)
            }),
            Self::Anthropic => define(tool, &ANTHROPIC),
            Self::Gemini => define(tool, &GEMINI).or_else(|_| define(tool, &GEMINI_JSON_SCHEMA)),
        };
        definition.map(|it| to_raw(&Json::Object(it))).map_err(|reason| {
            let (name, api) = (tool.catalogue_name(), self.rules().api);
            let message = format!("`{name}` is left out, since {api} can't take it: {reason}");
            Error::of_server(ErrorKind::Usage, tool.server_id(), message)
        })
    }

    fn rules(self) -> &'static Rules {
        match self {
            Self::OpenAi => &OPENAI,
            Self::Anthropic => &ANTHROPIC,
            Self::Gemini => &GEMINI,
        }
    }
}

fn define(tool: &Tool, rules: &Rules) -> Result<Object, String> {
    let name = tool.catalogue_name();
    if rules.name_starts_with_letter && !name.starts_with(rules::is_letter) {
        return Err("a name must start with a letter or `_`, so rename the server".into());
    }
    let (schema, lost) = top::convert(&Json::parse(&tool.input_schema())?, rules)?;
    let mut definition = tree::object([("name", name.into())]);
    if let Some(text) = tool.description().or_else(|| tool.title()) {
        definition.insert("description".into(), text.as_str().into());
    }
    schema::describe(&mut definition, lost);
    let has_parameters = schema["properties"].as_object().is_some_and(|it| !it.is_empty());
    if has_parameters || !rules.is_openapi {
        definition.insert(rules.schema_member.into(), Json::Object(schema));
    }
    Ok(definition)
}
