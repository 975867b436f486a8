//! `describe`: all that one tool says of itself.

use console::style;
use mcp_host::protocol::escape_controls;
use mcp_host::{RawObject, Tool};
use serde_json::Value;

use super::request::explained;
use super::target::ToolTarget;
use crate::args::ToolName;
use crate::client::{self, Needs};
use crate::context::{Context, quoted};
use crate::failure::{Exit, Outcome};
use crate::options::Options;
use crate::schema::{Field, Parameters, Schema};
use crate::ui::{self, Progress};

/// References let a small schema stand for a vast one.
const MAX_FIELDS: usize = 2000;
const MAX_DEPTH: usize = 32;

const CONSTRAINTS: [&str; 12] = [
    "format",
    "pattern",
    "minimum",
    "exclusiveMinimum",
    "maximum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
];

/// Each hint, with what it means when it is true and when it is false.
const HINTS: [(&str, &str, &str); 4] = [
    ("readOnlyHint", "changes nothing", "changes things"),
    ("destructiveHint", "may destroy things", "only adds"),
    ("idempotentHint", "is safe to repeat", "acts again when repeated"),
    ("openWorldHint", "reaches the outside world", "stays within its own data"),
];

pub(super) fn run(context: &Context, name: &ToolName) -> Outcome {
    let likely_server = [name.likely_server()?];
    client::run(context, Needs::lists(&likely_server), async |client| {
        let progress = Progress::start("Connecting");
        let target = ToolTarget::find(client, name)?;
        let tool = async {
            client.tools(&target.server).await?;
            target.tool().await
        };
        let tool = tool.await.map_err(|error| explained(error, &target.server))?;
        drop(progress);
        ui::print_async(if context.options.json {
            ui::json(&tool.raw())
        } else {
            text(context, &tool)
        })
        .await?;
        Ok(Exit::Done)
    })
}

fn text(context: &Context, tool: &Tool) -> String {
    let input = Parameters::of_schema(&tool.input_schema());
    let title = tool.title().map(|title| format!("  {}", ui::inline(&title))).unwrap_or_default();
    let name = style(ui::inline(tool.name())).cyan().bold();
    let mut text =
        format!("{name}{title}  {}\n", style(format!("({})", tool.catalogue_name())).dim());
    if let Some(description) = tool.description() {
        text += &format!("\n{}\n", prose(&description, "  "));
    }
    let mut section =
        |title: &str, body: &str| text += &format!("\n{}\n{body}", style(title).bold());
    section("Parameters", &outline(&input, true));
    if let Some(schema) = tool.output_schema() {
        section("Output", &outline(&Parameters::of_schema(schema), false));
    }
    if let Some(hints) = hints(tool) {
        section(
            "Hints",
            &format!("{}\n", prose(&format!("By the server's own word, it {hints}."), "  ")),
        );
    }
    section("Example", &format!("  {}\n", ui::inline(&example(context, tool, &input))));
    text
}

fn prose(text: &str, indent: &str) -> String {
    ui::wrapped(&escape_controls(text.trim()), indent)
}

fn hints(tool: &Tool) -> Option<String> {
    let annotations = RawObject::parse(tool.annotations()?)?;
    let meaning = |&(key, yes, no)| Some(if annotations.get_as(key)? { yes } else { no });
    let meanings: Vec<&str> = HINTS.iter().filter_map(meaning).collect();
    (!meanings.is_empty()).then(|| meanings.join(", "))
}

/// Every field, under the dotted name that `call` takes.
fn outline(parameters: &Parameters, is_input: bool) -> String {
    let mut outline = Outline { text: String::new(), count: 0, parents: Vec::new() };
    outline.add("", parameters.fields());
    match outline.count {
        0 if is_input => "  none\n".to_owned(),
        0 => "  no fields are declared\n".to_owned(),
        1..=MAX_FIELDS => outline.text,
        _ => outline.text + "  … and more, which --json shows\n",
    }
}

struct Outline<'a> {
    text: String,
    count: usize,
    /// The objects around the present field, each with its name.
    parents: Vec<(String, Schema<'a>)>,
}

impl<'a> Outline<'a> {
    fn add(&mut self, prefix: &str, fields: Vec<Field<'a>>) {
        for field in fields {
            self.count += 1;
            if self.count > MAX_FIELDS {
                return;
            }
            let name = format!("{prefix}{}", field.name);
            let (inner_name, inner) = match field.schema.items() {
                Some(item) if !field.schema.is_object() => (format!("{name}[]"), item),
                _ => (name.clone(), field.schema),
            };
            let repeated = self.parents.iter().find(|(_, parent)| parent.is_same_object(inner));
            let mut facts = facts(&field);
            facts.extend(repeated.map(|(parent, _)| format!("with the fields of {parent}")));
            let facts = style(ui::inline(&facts.join(", "))).dim();
            self.text += &format!("  {}  {facts}\n", style(ui::inline(&name)).cyan());
            let description = field.schema.text("description").map(str::to_owned);
            for line in description.into_iter().chain(allowed_values(inner)) {
                self.text += &format!("{}\n", prose(&line, "      "));
            }
            if repeated.is_none() && self.parents.len() < MAX_DEPTH {
                self.parents.push((inner_name.clone(), inner));
                self.add(&format!("{inner_name}."), inner.fields());
                self.parents.pop();
            }
        }
    }
}

fn facts(Field { schema, is_required, .. }: &Field<'_>) -> Vec<String> {
    let mut facts = vec![schema.type_name()];
    facts.extend(is_required.then(|| "required".to_owned()));
    facts.extend(schema.default().map(|value| format!("default {value}")));
    facts.extend(
        CONSTRAINTS.iter().filter_map(|key| Some(format!("{key} {}", schema.keyword(key)?))),
    );
    facts
}

/// The values in full, where the type's name had to cut them short.
fn allowed_values(schema: Schema<'_>) -> Option<String> {
    let values: Vec<_> = schema.constants().into_iter().map(Value::to_string).collect();
    (!values.is_empty() && schema.type_name().contains('…'))
        .then(|| format!("One of {}.", values.join(", ")))
}

/// A call that has each required parameter.
fn example(context: &Context, tool: &Tool, input: &Parameters) -> String {
    let mut words = vec![tool.name().to_owned()];
    add_required(&mut words, "", input.fields());
    let Options { agent_id, agent_dir, .. } = &context.options;
    let command = context.command_on("call", tool.server_id());
    let options = context.config_options(agent_id.as_deref(), agent_dir.as_deref());
    // A shell needs no quotes around the `=`, and the line reads better without.
    let quote = |word: &String| word.splitn(2, '=').map(quoted).collect::<Vec<_>>().join("=");
    let line = words.iter().map(quote).collect::<Vec<_>>().join(" ");
    if words.iter().any(|word| word.starts_with('-')) {
        format!("{command}{options} -- {line}")
    } else {
        format!("{command} {line}{options}")
    }
}

fn add_required(words: &mut Vec<String>, prefix: &str, fields: Vec<Field<'_>>) {
    for Field { name, schema, .. } in fields.into_iter().filter(|field| field.is_required) {
        let (key, before) = (format!("{prefix}{name}"), words.len());
        if before > MAX_FIELDS {
            return;
        }
        if key.matches('.').count() < MAX_DEPTH {
            add_required(words, &format!("{key}."), schema.fields());
        }
        if words.len() == before {
            words.push(format!("{key}={}", sample(schema)));
        }
    }
}

fn sample(schema: Schema<'_>) -> String {
    let known = (schema.default())
        .or_else(|| schema.keyword("examples")?.get(0))
        .or_else(|| schema.constants().first().copied())
        .or_else(|| schema.keyword("minimum"));
    match known {
        // A lone `@` would have the call read a file that the server chose.
        Some(Value::String(text)) if text.starts_with('@') => format!("@{text}"),
        Some(Value::String(text)) => text.clone(),
        Some(value) => value.to_string(),
        None => {
            let fits = |text: &&str| schema.read(text).is_some();
            ["TEXT", "1", "false", "[]", "{}"].into_iter().find(fits).unwrap_or("null").to_owned()
        }
    }
}
