//! A value of any dialect, in our own syntax and with the same meaning from any folder.

use crate::dialect::Builtin;
use crate::entry::Entry;
use crate::origin::Need;
use crate::template::Text;
use mcp_interp::{Key, Piece, Source, escape};
use std::path::Path;

pub(super) struct Speller<'a> {
    pub(super) entry: &'a Entry,
    /// The workspace, if it is that of the entry's file. Otherwise it is the current directory.
    pub(super) workspace: Option<&'a Path>,
}

/// Text is escaped only once the next placeholder is known, since the two may run together.
#[derive(Default)]
struct Output {
    written: String,
    text: String,
}

impl Output {
    fn placeholder(&mut self, placeholder: &str) {
        let text = std::mem::take(&mut self.text);
        let dollars = &text[text.trim_end_matches('$').len()..];
        self.written.extend([&escape(&text), dollars, placeholder]);
    }

    fn finish(self) -> String {
        self.written + &escape(&self.text)
    }
}

impl Speller<'_> {
    pub(super) fn text(&self, text: &Text) -> String {
        self.pieces(&text.template().pieces(), &[])
    }

    /// Goose fills a header from the entry's own variables, which we keep only for a child.
    pub(super) fn header(&self, text: &Text) -> String {
        let has_helper = self.entry.remote().headers_helper.is_some();
        let locals = if has_helper { &[] } else { &self.entry.local().env[..] };
        self.pieces(&text.template().pieces(), locals)
    }

    /// A relative path starts at the workspace, which the new file will not be in.
    pub(super) fn path(&self, text: &Text) -> String {
        let (template, written) = (text.template(), self.text(text));
        match (self.workspace, template.pieces().first()) {
            (Some(workspace), Some(Piece::Text(start))) if !start.starts_with('~') => {
                let workspace = escape(&workspace.to_string_lossy()).into_owned();
                Path::new(&workspace).join(written).to_string_lossy().into_owned()
            }
            _ => written,
        }
    }

    fn pieces(&self, pieces: &[Piece<'_>], locals: &[(smol_str::SmolStr, Text)]) -> String {
        let mut output = Output::default();
        for piece in pieces {
            let (key, ending) = match piece {
                Piece::Text(text) => {
                    output.text += text;
                    continue;
                }
                Piece::Plain(key) => (*key, String::new()),
                Piece::Default(key, default) => {
                    (*key, format!(":-{}", self.pieces(default, locals)))
                }
                Piece::Required(key, message) => (*key, format!(":?{message}")),
            };
            match locals.iter().find(|(name, _)| Some(&**name) == key.variable()) {
                Some((_, value)) => output.placeholder(&self.text(value)),
                None => self.key(key, &ending, &mut output),
            }
        }
        output.finish()
    }

    fn key(&self, key: Key<'_>, ending: &str, output: &mut Output) {
        let origin = &self.entry.origin;
        let name = match origin.need(key) {
            Need::Agent(name) => return output.placeholder(&format!("{{{name}}}")),
            Need::Builtin(builtin) => match self.folder(builtin) {
                Some(folder) => return output.text += &folder,
                None => own_name(builtin).to_owned(),
            },
            Need::VariableOr(name, builtin) => {
                let folder = self.folder(builtin).map(|folder| escape(&folder).into_owned());
                let default = folder.unwrap_or_else(|| format!("${{{}}}", own_name(builtin)));
                return output.placeholder(&format!("${{{name}:-{default}}}"));
            }
            Need::Input(id) => format!("input:{id}"),
            Need::File(path) if !path.starts_with('~') => {
                format!("file:{}", origin.folders.config.join(path).display())
            }
            // Any other name could be taken for an editor's variable or a caller's header.
            Need::Variable(name)
                if key.source() == Source::Env && name.contains(char::is_lowercase) =>
            {
                format!("env:{name}")
            }
            _ => key.to_string(),
        };
        output.placeholder(&format!("${{{name}{ending}}}"));
    }

    /// The value of `builtin`, if that depends on where the entry's file is.
    fn folder(&self, builtin: Builtin) -> Option<String> {
        let folder = match builtin {
            Builtin::Workspace => self.workspace?.as_os_str(),
            Builtin::WorkspaceName => self.workspace?.file_name()?,
            _ => return None,
        };
        Some(folder.to_string_lossy().into_owned())
    }
}

fn own_name(builtin: Builtin) -> &'static str {
    match builtin {
        Builtin::Workspace => "workspaceFolder",
        Builtin::WorkspaceName => "workspaceFolderBasename",
        Builtin::CurrentDir => "cwd",
        Builtin::Home => "userHome",
        Builtin::Separator => "pathSeparator",
    }
}
