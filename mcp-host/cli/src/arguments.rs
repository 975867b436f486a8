//! From `KEY=VALUE` and `--args` to the arguments of a tool or prompt.

use std::path::PathBuf;

use mcp_host::RawObject;
use mcp_host::protocol::suggest::nearest;
use serde_json::value::{RawValue, to_raw_value};

use crate::args::Arguments;
use crate::failure::Problem;
use crate::input;
use crate::schema::{Parameters, Schema};

/// Arguments that have been read, and wait for their types.
pub(crate) struct Untyped {
    object: Option<Box<RawValue>>,
    /// Each key with its values, in the order in which the keys first came.
    pairs: Vec<(String, Vec<String>)>,
}

impl Untyped {
    /// Reads every file, so that a slip shows before a server is started.
    pub(crate) fn read(arguments: &Arguments) -> Result<Self, Problem> {
        let object =
            arguments.object.as_deref().map(|source| input::json_or_stdin(source, "--args"));
        let object: Option<Box<RawValue>> = object.transpose()?;
        if object.as_ref().is_some_and(|object| !object.get().starts_with('{')) {
            return Err(Problem::usage("--args must be a JSON object"));
        }
        let mut pairs: Vec<(String, Vec<String>)> = Vec::new();
        for (index, pair) in arguments.pairs.iter().enumerate() {
            let (key, value) = split(pair).ok_or_else(|| not_a_pair(index, pair))?;
            let value = match value.strip_prefix('@') {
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
        for (key, texts) in &self.pairs {
            refuse_near_miss(key, parameters)?;
            let value = value(parameters.get(key), texts)
                .map_err(|cause| format!("argument `{key}` {cause}"))?;
            object.insert(key, &value).map_err(|error| error.to_string())?;
        }
        Ok(object.to_raw())
    }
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

/// A server would ignore `dryrun`, and run for real.
fn refuse_near_miss(key: &str, parameters: &Parameters) -> Result<(), String> {
    if parameters.names().any(|name| name == key) {
        return Ok(());
    }
    match nearest(key, parameters.names()) {
        Some(name) => Err(format!(
            "no parameter is named `{key}`; did you mean `{name}`? --args sends any key as it is"
        )),
        None => Ok(()),
    }
}
