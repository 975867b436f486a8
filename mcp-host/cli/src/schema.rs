//! As much of JSON Schema as it takes to show a signature, and to give typed text its type.

use console::{measure_text_width, style};
use mcp_host::{Prompt, RawObject};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::ui;

/// How many schemas are visited for one value. References can loop.
const MAX_STEPS: usize = 256;
const MAX_SHOWN_CHOICES: usize = 6;

/// The properties of an object schema, in the order in which they were written.
#[derive(Default)]
pub(crate) struct Parameters {
    root: Value,
    names: Vec<String>,
}

impl Parameters {
    pub(crate) fn of_schema(schema: &RawValue) -> Self {
        let object = RawObject::parse(schema).unwrap_or_default();
        let properties: RawObject = object.get_as("properties").unwrap_or_default();
        let names = properties.iter().map(|(name, _)| name.to_owned()).collect();
        Self { root: serde_json::from_str(schema.get()).unwrap_or_default(), names }
    }

    /// A prompt's arguments are all strings.
    pub(crate) fn of_prompt(prompt: &Prompt) -> Self {
        let definition = RawObject::parse(prompt.raw()).unwrap_or_default();
        let arguments: Vec<Value> = definition.get_as("arguments").unwrap_or_default();
        let name = |argument: &Value| argument["name"].as_str().map(str::to_owned);
        let required = arguments.iter().filter(|argument| argument["required"] == true);
        let required: Vec<_> = required.filter_map(name).collect();
        let root = json!({"required": required, "additionalProperties": {"type": "string"}});
        Self { root, names: arguments.iter().filter_map(name).collect() }
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    pub(crate) fn is_required(&self, name: &str) -> bool {
        self.root["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name))
    }

    pub(crate) fn get(&self, name: &str) -> Schema<'_> {
        let own = self.root["properties"].get(name).unwrap_or(&self.root["additionalProperties"]);
        Schema { root: &self.root, own }
    }

    pub(crate) fn fields(&self) -> Vec<Field<'_>> {
        let field =
            |name| Field { name, schema: self.get(name), is_required: self.is_required(name) };
        self.names().map(field).collect()
    }

    /// The schema of any other parameter.
    pub(crate) fn undeclared(&self) -> Schema<'_> {
        Schema { root: &self.root, own: &self.root["additionalProperties"] }
    }

    /// `search(q: string, limit?: integer = 10)`, over several lines if a terminal is too narrow.
    pub(crate) fn signature(&self, name: &str) -> String {
        let parameter = |name: &str| {
            let (schema, mark) = (self.get(name), if self.is_required(name) { "" } else { "?" });
            let default = schema.default().map(|value| format!(" = {}", literal(value)));
            let kind = style(ui::inline(&(schema.type_name() + &default.unwrap_or_default())));
            format!("{}{mark}: {}", ui::inline(name), kind.dim())
        };
        let parameters: Vec<_> = self.names().map(parameter).collect();
        let name = style(ui::inline(name)).cyan().bold();
        let line = format!("{name}({})", parameters.join(", "));
        match ui::width().is_some_and(|width| measure_text_width(&line) + 2 > width) {
            true if !parameters.is_empty() => {
                format!("{name}(\n  {},\n)", parameters.join(",\n  "))
            }
            _ => line,
        }
    }
}

/// A parameter, or a property of an object within one.
pub(crate) struct Field<'a> {
    pub(crate) name: &'a str,
    pub(crate) schema: Schema<'a>,
    pub(crate) is_required: bool,
}

/// The schema of one value.
#[derive(Clone, Copy)]
pub(crate) struct Schema<'a> {
    root: &'a Value,
    own: &'a Value,
}

/// One of the things that a value may be.
#[derive(Clone, Copy)]
enum Form<'a> {
    Any,
    Constant(&'a Value),
    /// A JSON Schema type, and the schema that names it.
    Typed(&'a str, Schema<'a>),
}

impl<'a> Schema<'a> {
    pub(crate) fn text(self, key: &str) -> Option<&'a str> {
        self.keyword(key)?.as_str()
    }

    /// A keyword of its own, or of a schema that it refers to or may be.
    pub(crate) fn keyword(self, key: &str) -> Option<&'a Value> {
        let target =
            self.own["$ref"].as_str().and_then(|it| self.root.pointer(it.strip_prefix('#')?));
        self.own.get(key).or_else(|| target?.get(key)).or_else(|| {
            self.forms().into_iter().find_map(|form| match form {
                Form::Typed(_, schema) => schema.own.get(key),
                _ => None,
            })
        })
    }

    /// The objects that the value may be.
    fn objects(self) -> Vec<&'a Value> {
        let object = |form| match form {
            Form::Typed("object", object) => Some(object.own),
            _ => None,
        };
        self.forms().into_iter().filter_map(object).collect()
    }

    pub(crate) fn is_object(self) -> bool {
        !self.objects().is_empty()
    }

    /// Whether both lead to one object's schema, as where that contains itself.
    pub(crate) fn is_same_object(self, other: Self) -> bool {
        self.objects()
            .first()
            .zip(other.objects().first())
            .is_some_and(|(a, b)| std::ptr::eq(*a, *b))
    }

    /// The properties of all the objects that it may be, the required ones first. Only one that
    /// each of those requires counts as such.
    pub(crate) fn fields(self) -> Vec<Field<'a>> {
        let objects = self.objects();
        let requires = |object: &Value, name| {
            object["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name))
        };
        let properties = objects.iter().filter_map(|it| it["properties"].as_object()).flatten();
        let mut fields: Vec<_> = properties
            .map(|(name, own)| {
                let is_required = objects.iter().all(|object| requires(object, name.as_str()));
                Field { name, schema: self.at(own), is_required }
            })
            .collect();
        fields.sort_by_key(|field| (!field.is_required, field.name));
        fields.dedup_by(|a, b| a.name == b.name && a.schema.own == b.schema.own);
        fields
    }

    /// The schema of any other property.
    pub(crate) fn undeclared(self) -> Self {
        self.at(&self.objects().first().copied().unwrap_or(self.own)["additionalProperties"])
    }

    pub(crate) fn default(self) -> Option<&'a Value> {
        self.own.get("default").filter(|value| !value.is_null())
    }

    /// The schema of an item, if the value may be an array.
    pub(crate) fn items(self) -> Option<Self> {
        self.forms().into_iter().find_map(|form| match form {
            Form::Typed("array", array) => Some(self.at(&array.own["items"])),
            _ => None,
        })
    }

    /// The values to choose from, if no other is allowed.
    pub(crate) fn choices(self) -> Option<Vec<&'a Value>> {
        self.forms().into_iter().map(Form::constant).collect()
    }

    /// The values that it names, also beside other types.
    pub(crate) fn constants(self) -> Vec<&'a Value> {
        self.forms().into_iter().filter_map(Form::constant).collect()
    }

    /// What people are shown for one of the choices.
    pub(crate) fn title_of(self, choice: &Value) -> Option<&'a str> {
        let options = self.own["oneOf"].as_array().or(self.own["anyOf"].as_array())?;
        options.iter().find(|option| option["const"] == *choice)?["title"].as_str()
    }

    fn at(self, own: &'a Value) -> Self {
        Self { own, ..self }
    }

    fn forms(self) -> Vec<Form<'a>> {
        let (mut forms, mut pending) = (Vec::new(), vec![self.own]);
        for _ in 0..MAX_STEPS {
            let Some(own) = pending.pop() else { break };
            let list = |key: &str| own[key].as_array();
            let target =
                own["$ref"].as_str().and_then(|it| self.root.pointer(it.strip_prefix('#')?));
            if let Some(values) = list("enum") {
                forms.extend(values.iter().map(Form::Constant));
            } else if let Some(value) = own.get("const") {
                forms.push(Form::Constant(value));
            } else if let Some(options) = list("anyOf").or(list("oneOf")) {
                // An option that only adds a constraint has the type of the schema around it.
                let is_bare = |it: &Value| {
                    ["type", "const", "enum", "$ref"].iter().all(|key| it.get(key).is_none())
                };
                match own.get("type").is_some() && options.iter().any(is_bare) {
                    true => forms.extend(self.at(own).types()),
                    false => pending.extend(options.iter().rev()),
                }
            } else if own.get("type").is_some() {
                forms.extend(self.at(own).types());
            } else if let Some(inner) = target.or_else(|| list("allOf")?.first()) {
                pending.push(inner);
            } else if own.get("properties").is_some() {
                forms.push(Form::Typed("object", self.at(own)));
            } else {
                forms.push(Form::Any);
            }
        }
        if forms.is_empty() { vec![Form::Any] } else { forms }
    }

    fn types(self) -> impl Iterator<Item = Form<'a>> {
        let written = &self.own["type"];
        let names = written.as_array().map_or(std::slice::from_ref(written), Vec::as_slice);
        names.iter().map(move |name| match name.as_str() {
            Some(
                name @ ("string" | "integer" | "number" | "boolean" | "array" | "object" | "null"),
            ) => Form::Typed(name, self),
            _ => Form::Any,
        })
    }

    /// The type as a programmer would write it: `string[]`, `"asc" | "desc"`.
    pub(crate) fn type_name(self) -> String {
        self.names(true).join(" | ")
    }

    fn names(self, with_items: bool) -> Vec<String> {
        let name = |form| match form {
            Form::Any => "any".to_owned(),
            Form::Constant(value) => literal(value),
            Form::Typed("array", array) if with_items => {
                match &self.at(&array.own["items"]).names(false)[..] {
                    [item] => format!("{item}[]"),
                    items => format!("({})[]", items.join(" | ")),
                }
            }
            Form::Typed(name, _) => name.to_owned(),
        };
        let mut names: Vec<_> = self.forms().into_iter().take(MAX_STEPS).map(name).collect();
        names.dedup();
        if names.len() > MAX_SHOWN_CHOICES {
            names.splice(MAX_SHOWN_CHOICES - 1.., ["…".to_owned()]);
        }
        names
    }

    /// `text` as a value of this type, unless it can't be one. Text stays text wherever the schema
    /// allows that. Where it says nothing, what is valid JSON is taken as JSON.
    pub(crate) fn read(self, text: &str) -> Option<Box<RawValue>> {
        let forms = self.forms();
        let is_text = |form: &Form| match form {
            Form::Constant(value) => *value == text,
            form => matches!(form, Form::Typed("string", _)),
        };
        if forms.iter().any(is_text) {
            return to_raw_value(text).ok();
        }
        let word =
            ["true", "false", "null"].into_iter().find(|it| it.eq_ignore_ascii_case(text.trim()));
        let json = |text| serde_json::from_str::<Box<RawValue>>(text).ok();
        let fitting = forms.iter().find_map(|form| {
            let spelling = if matches!(form, Form::Any) { text } else { word.unwrap_or(text) };
            json(spelling).filter(|value| form.fits(value.get()))
        });
        // Which strings are allowed is for the server to judge.
        let takes_text = |form: &Form| matches!(form, Form::Any | Form::Constant(Value::String(_)));
        fitting.or_else(|| forms.iter().any(takes_text).then(|| to_raw_value(text).ok())?)
    }
}

impl<'a> Form<'a> {
    fn constant(self) -> Option<&'a Value> {
        if let Self::Constant(value) = self { Some(value) } else { None }
    }

    fn fits(self, json: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Constant(value) => type_of(&value.to_string()) == type_of(json),
            Self::Typed("integer", _) => {
                json.parse::<f64>().is_ok_and(|it| it.is_infinite() || it.fract() == 0.0)
            }
            Self::Typed(name, _) => name == type_of(json),
        }
    }
}

fn type_of(json: &str) -> &'static str {
    match json.as_bytes().first() {
        Some(b'"') => "string",
        Some(b'[') => "array",
        Some(b'{') => "object",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    }
}

fn literal(value: &Value) -> String {
    console::truncate_str(&value.to_string(), 32, "…").into_owned()
}
