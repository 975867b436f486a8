//! What `--answer` and `--root` tell servers that ask, with no person there.

use std::collections::VecDeque;
use std::future::ready;
use std::path::Path;
use std::sync::Arc;

use mcp_host::{Handlers, Question};
use parking_lot::Mutex;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::failure::Problem;
use crate::input;
use crate::options::Options;
use crate::questions::Answer;

pub(crate) struct Answers {
    /// The contents that no form has had yet.
    forms: Arc<Mutex<VecDeque<Box<RawValue>>>>,
    roots: Vec<Value>,
}

impl Answers {
    pub(crate) fn read(options: &Options) -> Result<Self, Problem> {
        let forms = options.answer.iter().map(|source| input::object(source, "--answer"));
        Ok(Self {
            forms: Arc::new(Mutex::new(forms.collect::<Result<_, _>>()?)),
            roots: options.root.iter().map(|dir| root(dir)).collect::<Result<_, _>>()?,
        })
    }

    /// `handlers`, with these answers in place of its own.
    pub(crate) fn over(&self, mut handlers: Handlers) -> Handlers {
        if !self.forms.lock().is_empty() {
            let forms = Arc::clone(&self.forms);
            handlers = handlers.form(move |question| {
                let content = forms.lock().pop_front();
                ready(Ok(fill_in(&question, content)))
            });
        }
        if !self.roots.is_empty() {
            let roots = json!({"roots": self.roots});
            handlers = handlers.roots(move |_| ready(Ok(roots.clone())));
        }
        handlers
    }

    /// A script that expected a form should learn that none came.
    pub(crate) fn warn_of_unused(&self) {
        let count = self.forms.lock().len();
        if count > 0 {
            tracing::warn!("no form was asked for {count} of the answers of --answer");
        }
    }
}

fn fill_in(question: &Question, content: Option<Box<RawValue>>) -> Answer {
    if content.is_some() {
        return Answer::Accept { content };
    }
    tracing::warn!(server = question.server_id(), "a form was declined, since no --answer is left");
    Answer::Decline
}

fn root(dir: &Path) -> Result<Value, Problem> {
    let wrong = |cause: &dyn std::fmt::Display| {
        Problem::usage(format!("--root {}: {cause}", dir.display()))
    };
    let path = dir.canonicalize().map_err(|error| wrong(&error))?;
    let uri = url::Url::from_file_path(&path).ok().filter(|_| path.is_dir());
    let uri = uri.ok_or_else(|| wrong(&"it is not a directory"))?;
    let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
    Ok(json!({"uri": uri.as_str(), "name": name}))
}
