//! From `KEY=VALUE` and `--args` to the arguments of a tool or prompt.

use std::path::PathBuf;

use mcp_host::RawObject;
use mcp_host::protocol::suggest::nearest;
use serde_json::value::{RawValue, to_raw_value};

use crate::args::Arguments;
use crate::failure::Problem;
use crate::input;
use crate::schema::{Field, Parameters, Schema};

/// A schema that refers to itself would let a key lead on for ever.
const MAX_DEPTH: usize = 64;

/// Arguments that have been read, and wait for their types.
pub(crate) struct Untyped {
    object: Option<Box<RawValue>>,
    /// Each key with its values, in the order in which the keys first came.
    pairs: Vec<(String, Vec<String>)>,
}

impl Untyped {
    /// Reads every file, so that a slip shows before a server is started.
    pub(crate) fn read(arguments: &Arguments) -> Result<Self, Problem> {
        let object = arguments.object.as_deref();
        let object = object.map(|source| input::object_or_stdin(source, "--args")).transpose()?;
        let mut pairs: Vec<(String, Vec<String>)> = Vec::new();
        for (index, pair) in arguments.pairs.iter().enumerate() {
            let (key, value) = split(pair).ok_or_else(|| not_a_pair(index, pair))?;
            let value = match value.strip_prefix('@') {
                Some("-") => input::stdin()?,
                Some(rest) if rest.starts_with('@') => rest.to_owned(),
                Some(path) => input::file(path)
                    .map_err(|problem| problem.with_help("for a literal @, write @@"))?,
                None => value.to_owned(),
            };
            match pairs.iter_mut().find(|(known, _)| known == key) {
                Some((_, values)) => values.push(value),
                None => pairs.push((key.to_owned(), vec![value])),
            }
        }
        Ok(Self { object, pairs })
    }

    pub(crate) fn needs_types(&self) -> bool {
        !self.pairs.is_empty()
    }

    /// The arguments as one object. Its numbers and the order of its keys are as they were typed.
    pub(crate) fn typed(self, parameters: &Parameters) -> Result<Box<RawValue>, String> {
        if let (Some(object), []) = (&self.object, &self.pairs[..]) {
            return Ok(object.clone());
        }
        let mut object = self.object.as_deref().and_then(RawObject::parse).unwrap_or_default();
        let mut earlier: Vec<Vec<&str>> = Vec::new();
        for (key, texts) in &self.pairs {
            let (path, schema) = locate(key, parameters)?;
            if let Some(field) = earlier.iter().find(|field| field.starts_with(&path)) {
                return Err(format!(
                    "argument `{key}` would replace `{}`; give it first",
                    field.join(".")
                ));
            }
            let value =
                value(schema, texts).map_err(|cause| format!("argument `{key}` {cause}"))?;
            set(&mut object, &path, &value).map_err(|error| error.to_string())?;
            earlier.push(path);
        }
        Ok(object.to_raw())
    }
}

/// The names that lead to what `key` sets, and its schema. A dot leads into a declared object,
/// unless a field has the whole name.
fn locate<'k, 'p>(
    key: &'k str,
    parameters: &'p Parameters,
) -> Result<(Vec<&'k str>, Schema<'p>), String> {
    let (mut path, mut rest) = (Vec::new(), key);
    let (mut fields, mut others) = (parameters.fields(), parameters.undeclared());
    while path.len() < MAX_DEPTH {
        let declared =
            |name: &str| fields.iter().find(|field| field.name == name).map(|it| it.schema);
        if let Some(schema) = declared(rest) {
            path.push(rest);
            return Ok((path, schema));
        }
        let object = rest.rmatch_indices('.').find_map(|(dot, _)| {
            Some((dot, declared(&rest[..dot]).filter(|schema| schema.is_object())?))
        });
        let Some((dot, object)) = object.filter(|(dot, _)| dot + 1 < rest.len()) else {
            refuse_near_miss(key, rest, &fields)?;
            path.push(rest);
            return Ok((path, others));
        };
        path.push(&rest[..dot]);
        (rest, fields, others) = (&rest[dot + 1..], object.fields(), object.undeclared());
    }
    Err(format!("a key leads more than {MAX_DEPTH} levels deep"))
}

fn set(object: &mut RawObject<'_>, path: &[&str], value: &RawValue) -> serde_json::Result<()> {
    if let [name] = path {
        return object.insert(name, value);
    }
    let mut inner = object.get(path[0]).and_then(RawObject::parse).unwrap_or_default();
    set(&mut inner, &path[1..], value)?;
    let inner = inner.to_raw();
    object.insert(path[0], &inner)
}

impl Arguments {
    /// The files that `--args` and the values may be read from.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let values = self.pairs.iter().filter_map(|pair| Some(split(pair)?.1));
        values.chain(self.object.as_deref()).filter_map(input::named_file).collect()
    }
}

fn split(pair: &str) -> Option<(&str, &str)> {
    pair.split_once('=').filter(|(key, _)| !key.is_empty() && !key.starts_with('{'))
}

/// The word is not repeated, since it may be a secret.
fn not_a_pair(index: usize, word: &str) -> Problem {
    let problem = Problem::usage(format!("argument {} is not KEY=VALUE", index + 1));
    if word.starts_with('{') { problem.with_help("JSON goes after --args") } else { problem }
}

/// An array is written as JSON, or as its key once for each item.
fn value(schema: Schema<'_>, texts: &[String]) -> Result<Box<RawValue>, String> {
    let mistyped = || format!("must be of type {}", schema.type_name());
    if let [text] = texts
        && let Some(value) = schema.read(text)
    {
        return Ok(value);
    }
    match (schema.items(), texts) {
        (Some(_), [text]) if text.trim_start().starts_with('[') => {
            Err(mistyped() + ", and starts with `[`, but is not valid JSON")
        }
        (Some(item), _) => {
            let items: Option<Vec<_>> = texts.iter().map(|text| item.read(text)).collect();
            items.and_then(|items| to_raw_value(&items).ok()).ok_or_else(mistyped)
        }
        (None, [_]) => Err(mistyped()),
        (None, _) => Err("is given twice, and is not an array".to_owned()),
    }
}

/// A server would ignore `dryrun`, and run for real. `rest` is the end of `key`, and is no field.
fn refuse_near_miss(key: &str, rest: &str, fields: &[Field<'_>]) -> Result<(), String> {
    let whole = nearest(rest, fields.iter().map(|field| field.name)).map(str::to_owned);
    let meant = whole.or_else(|| {
        let (head, tail) = rest.split_once('.')?;
        let objects = fields.iter().filter(|field| field.schema.is_object());
        Some(format!("{}.{tail}", nearest(head, objects.map(|field| field.name))?))
    });
    let Some(meant) = meant else { return Ok(()) };
    let start = &key[..key.len() - rest.len()];
    Err(format!(
        "no parameter is named `{key}`; did you mean `{start}{meant}`? --args sends any key as it is"
    ))
}
