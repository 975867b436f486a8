//! Puts a server's questions to the person at the terminal.

use console::style;
use mcp_host::protocol::escape_controls;
use mcp_host::{Handlers, Question, RawObject, RpcError};
use mcp_host_control::{Call, Verdict};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::Mutex;

use crate::login::open_in_browser;
use crate::schema::{Parameters, Schema};
use crate::ui::{self, Label, Progress};

#[derive(Serialize)]
#[serde(tag = "action", rename_all = "lowercase")]
pub(crate) enum Answer {
    Accept {
        #[serde(skip_serializing_if = "Option::is_none")]
        content: Option<Box<RawValue>>,
    },
    Decline,
    Cancel,
}

pub(crate) fn handlers() -> Handlers {
    Handlers::new()
        .form(|question| in_turn(async move { form(&question).await }))
        .url(|question| in_turn(async move { visit(&question).await }))
}

/// Only a whole `y` or `yes` approves.
pub(crate) async fn approve(call: Call) -> Verdict {
    let dialogue = async {
        let who = style(format!("Rule `{}` asks:", ui::inline(&call.rule)));
        let what = textwrap::indent(&call.to_string(), "  ");
        ui::write_stderr(&format!("{}\n{what}\n", who.for_stderr().cyan().bold()));
        let typed = ui::ask("Approve? [y/N] ").await?.trim().to_lowercase();
        matches!(&*typed, "y" | "yes").then_some(Answer::Accept { content: None })
    };
    match in_turn(dialogue).await {
        Ok(Answer::Accept { .. }) => Verdict::approve().by("terminal"),
        _ => Verdict::refuse(),
    }
}

/// Holds one dialogue at a time. The end of input cancels it.
async fn in_turn(dialogue: impl Future<Output = Option<Answer>>) -> Result<Answer, RpcError> {
    static TURN: Mutex<()> = Mutex::const_new(());
    let _turn = TURN.lock().await;
    let _paused = Progress::pause();
    Ok(dialogue.await.unwrap_or(Answer::Cancel))
}

fn introduce(question: &Question) -> RawObject<'_> {
    let params = RawObject::parse(question.params()).unwrap_or_default();
    let message: String = params.get_as("message").unwrap_or_default();
    let who = style(format!("Server `{}` asks:", ui::inline(question.server_id())));
    let message = textwrap::indent(&escape_controls(&message), "  ");
    ui::write_stderr(&format!("{}\n{message}\n", who.for_stderr().cyan().bold()));
    params
}

async fn form(question: &Question) -> Option<Answer> {
    let fields = Parameters::of_schema(introduce(question).get("requestedSchema")?);
    if fields.names().next().is_some() && choose("Answer? [Y/n] ", "yn").await? == 'n' {
        return Some(Answer::Decline);
    }
    loop {
        let mut content = RawObject::default();
        for name in fields.names() {
            if let Some(value) = field(name, fields.get(name), fields.is_required(name)).await? {
                content.insert(name, &value).ok()?;
            }
        }
        match choose("Send? [Y/n/redo] ", "ynr").await? {
            'y' => return Some(Answer::Accept { content: Some(content.to_raw()) }),
            'n' => return Some(Answer::Decline),
            _ => {}
        }
    }
}

/// The field's value, or `Some(None)` if it is left out. The host fills in defaults.
async fn field(name: &str, schema: Schema<'_>, is_required: bool) -> Option<Option<Box<RawValue>>> {
    let dim = |text: &str| style(ui::inline(text)).for_stderr().dim();
    if let Some(description) = schema.text("description") {
        ui::write_stderr(&format!("  {}\n", dim(description)));
    }
    let title = ui::inline(schema.text("title").unwrap_or(name));
    let prompt = format!("  {title} {}: ", dim(&hint(schema, is_required)));
    loop {
        match ui::ask(&prompt).await?.trim() {
            "" if !is_required || schema.default().is_some() => return Some(None),
            "" => ui::tell(Label::Warning, "this field is required"),
            text => match typed(schema, text) {
                Some(value) => return Some(Some(value)),
                None => ui::tell(Label::Warning, "that is not one of the values that it takes"),
            },
        }
    }
}

fn hint(schema: Schema<'_>, is_required: bool) -> String {
    let one = schema.items().unwrap_or(schema);
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let titled = |value| match one.title_of(value) {
        Some(title) => format!("{}: {title}", plain(value)),
        None => plain(value),
    };
    let choices = one.choices().map(|values| values.into_iter().map(titled).collect::<Vec<_>>());
    let mut parts = vec![choices.map_or_else(|| one.type_name(), |values| values.join(" | "))];
    parts.extend(schema.items().map(|_| "several, with commas".to_owned()));
    parts.extend(match schema.default() {
        Some(default) => Some(format!("default {}", plain(default))),
        None => (!is_required).then(|| "optional".to_owned()),
    });
    format!("({})", parts.join("; "))
}

fn typed(schema: Schema<'_>, text: &str) -> Option<Box<RawValue>> {
    let one = |schema: Schema<'_>, text: &str| {
        let value = schema.read(text).or_else(|| match &*text.to_lowercase() {
            "y" | "yes" => schema.read("true"),
            "n" | "no" => schema.read("false"),
            _ => None,
        })?;
        let chosen: Value = serde_json::from_str(value.get()).ok()?;
        schema.choices().is_none_or(|choices| choices.contains(&&chosen)).then_some(value)
    };
    let Some(item) = schema.items() else { return one(schema, text) };
    let items: Option<Vec<_>> = text.split(',').map(|text| one(item, text.trim())).collect();
    to_raw_value(&items?).ok()
}

async fn visit(question: &Question) -> Option<Answer> {
    let address =
        introduce(question).get_as::<String>("url").and_then(|it| url::Url::parse(&it).ok());
    let Some(address) = address.filter(|address| matches!(address.scheme(), "http" | "https"))
    else {
        ui::tell(Label::Warning, "the question was declined, since it has no web address");
        return Some(Answer::Decline);
    };
    let host = style(address.host_str().unwrap_or_default()).for_stderr().bold();
    let prompt = format!("  {address}\nOpen this page of {host}? [y/N] ");
    if choose(&prompt, "ny").await? == 'n' {
        return Some(Answer::Decline);
    }
    open_in_browser(address.into());
    ui::ask("Press Enter when you are done there. ").await?;
    Some(Answer::Accept { content: None })
}

/// One of `letters`, of which the first is the default.
async fn choose(prompt: &str, letters: &str) -> Option<char> {
    loop {
        match ui::ask(prompt).await?.trim().to_lowercase().chars().next() {
            None => return letters.chars().next(),
            Some(letter) if letters.contains(letter) => return Some(letter),
            Some(_) => {}
        }
    }
}
