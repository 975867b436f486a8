//! A new server, and its entry as one host writes it.

use super::hosts::{Host, Variables};
use crate::Dialect;
use crate::dialect::Quirk;
use crate::origin::{Need, Origin};
use crate::write::value::{Members, Value, put};
use mcp_interp::{Key, Piece, Source, Syntax, Template};
use std::fmt;

type Pairs = Vec<(String, String)>;

/// A server to [add](crate::Loader::add_server) to a file. Its values may hold placeholders.
#[derive(Clone)]
pub struct NewServer(Target);

#[derive(Clone)]
enum Target {
    Stdio { command: String, args: Vec<String>, env: Pairs },
    Http { url: String, headers: Pairs },
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Command,
    Args,
    Env,
    Url,
    Header,
}

impl NewServer {
    /// A child process.
    pub fn stdio(command: String, args: Vec<String>, env: Vec<(String, String)>) -> Self {
        Self(Target::Stdio { command, args, env })
    }

    /// An HTTP server. Where a host has to be told, a path that ends in `/sse` means HTTP+SSE.
    pub fn http(url: String, headers: Vec<(String, String)>) -> Self {
        Self(Target::Http { url, headers })
    }

    /// The entry, or why the host could not use it. That text holds no value.
    pub(super) fn entry(&self, name: &str, dialect: Dialect) -> Result<Members, String> {
        let mut writer = Writer::new(dialect);
        if dialect.name() == "goose" {
            put(&mut writer.entry, "name", name);
            put(&mut writer.entry, "enabled", Value::Bool(true));
        }
        match &self.0 {
            Target::Stdio { command, args, env } => writer.child(command, args, env)?,
            Target::Http { url, headers } => writer.remote(url, headers)?,
        }
        let Writer { mut entry, host, names, .. } = writer;
        if let Some(key) = host.variable_names {
            put(&mut entry, key, Value::list(names));
        }
        if dialect.name() == "copilot-cli" {
            put(&mut entry, "tools", Value::list(["*"]));
        }
        Ok(entry)
    }
}

impl fmt::Debug for NewServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("NewServer").finish_non_exhaustive()
    }
}

struct Writer {
    origin: Origin,
    host: Host,
    entry: Members,
    /// The variables that the host has to be told of.
    names: Vec<String>,
}

impl Writer {
    fn new(dialect: Dialect) -> Self {
        let origin = Origin { dialect, ..Origin::default() };
        Self { origin, host: Host::of(dialect), entry: Vec::new(), names: Vec::new() }
    }

    fn type_name(&mut self, name: &str) {
        if !name.is_empty() {
            put(&mut self.entry, "type", name);
        }
    }

    fn child(&mut self, command: &str, args: &[String], env: &Pairs) -> Result<(), String> {
        self.type_name(self.host.types[0]);
        let command = self.text(command, Field::Command)?;
        let args: Vec<_> =
            args.iter().map(|arg| self.text(arg, Field::Args)).collect::<Result<_, _>>()?;
        match self.host.args {
            Some(key) => {
                put(&mut self.entry, self.host.command, command);
                if self.host.needs_args || !args.is_empty() {
                    self.entry.push((key.to_owned(), Value::List(args)));
                }
            }
            None => {
                put(
                    &mut self.entry,
                    self.host.command,
                    Value::List([vec![command], args].concat()),
                );
            }
        }
        let mut variables = Members::new();
        for (name, value) in env {
            if self.host.variable_names.is_some()
                && self.sole_variable(value).as_ref() == Some(name)
            {
                self.names.push(name.clone());
            } else {
                variables.push((name.clone(), self.text(value, Field::Env)?));
            }
        }
        put(&mut self.entry, self.host.env, Value::Map(variables));
        Ok(())
    }

    fn remote(&mut self, url: &str, headers: &Pairs) -> Result<(), String> {
        let dialect = self.origin.dialect;
        let key = self.host.url.ok_or_else(|| {
            format!(
                "{dialect} starts only programs; add the server to a file of mcp-host, \
                 and `mcp-host serve` to this one"
            )
        })?;
        let is_sse = url.split('?').next().unwrap_or(url).trim_end_matches('/').ends_with("/sse");
        self.type_name(self.host.types[1 + usize::from(is_sse)]);
        let url = self.text(url, Field::Url)?;
        put(&mut self.entry, if is_sse && key == "httpUrl" { "url" } else { key }, url);
        let takes_names = dialect.role("env_http_headers").is_some();
        let (mut written, mut named) = (Members::new(), Members::new());
        for (name, value) in headers {
            let token = value.strip_prefix("Bearer ").and_then(|rest| self.sole_variable(rest));
            match (token, self.sole_variable(value)) {
                (Some(variable), _)
                    if takes_names && name.eq_ignore_ascii_case("authorization") =>
                {
                    put(&mut self.entry, "bearer_token_env_var", variable);
                }
                (_, Some(variable)) if takes_names => put(&mut named, name, variable),
                _ => written.push((name.clone(), self.text(value, Field::Header)?)),
            }
        }
        match self.host.headers.split_once('.') {
            Some((outer, inner)) if !written.is_empty() => {
                put(&mut self.entry, outer, Value::Map(written).under(inner));
            }
            _ => put(&mut self.entry, self.host.headers, Value::Map(written)),
        }
        put(&mut self.entry, "env_http_headers", Value::Map(named));
        Ok(())
    }

    /// The variable that `key` reads, if every host would take its name for one.
    fn variable<'k>(&self, key: Key<'k>) -> Option<&'k str> {
        let Need::Variable(name) = self.origin.need(key) else { return None };
        name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_').then_some(name)
    }

    fn sole_variable(&self, text: &str) -> Option<String> {
        match Template::parse(text).ok()?.pieces()[..] {
            [Piece::Plain(key)] => self.variable(key).map(str::to_owned),
            _ => None,
        }
    }

    /// `typed` with its placeholders in the host's form.
    fn text(&mut self, typed: &str, field: Field) -> Result<Value, String> {
        let dialect = self.origin.dialect;
        if dialect == Dialect::default() {
            return Ok(typed.into());
        }
        let parse = |text| Template::parse_with(text, Syntax::new().lenient());
        let template = parse(typed).map_err(|error| error.to_string())?;
        let is_literal = field == Field::Args && dialect.has(Quirk::LiteralArgs);
        let mut written = String::new();
        for piece in template.pieces() {
            written += &match piece {
                Piece::Text(text)
                    if !is_literal
                        && !parse(text).is_ok_and(|it| it.as_literal() == Some(text)) =>
                {
                    return Err(format!("{dialect} has no way to escape a placeholder"));
                }
                Piece::Text(text) => text.to_owned(),
                Piece::Plain(key) => self.placeholder(key, field)?,
                Piece::Default(key, default) if self.host.has_defaults => {
                    let (Some(name), [] | [Piece::Text(_)]) = (self.variable(key), &default[..])
                    else {
                        return Err(format!("{dialect} has no form for this default of `{key}`"));
                    };
                    let text = if let [Piece::Text(text)] = default[..] { text } else { "" };
                    format!("${{{name}:-{text}}}")
                }
                Piece::Default(key, _) | Piece::Required(key, _) => {
                    return Err(format!("{dialect} has no form for the ending behind `{key}`"));
                }
            };
        }
        Ok(written.into())
    }

    fn placeholder(&mut self, key: Key<'_>, field: Field) -> Result<String, String> {
        let (dialect, variables) = (self.origin.dialect, self.host.variables);
        let Some(name) = self.variable(key) else {
            let spelled = key.to_string();
            let is_listed =
                |it: &&str| spelled == *it || (it.ends_with(':') && spelled.starts_with(it));
            let is_own = key.source() == Source::Variable
                && matches!(self.origin.need(key), Need::VariableOr(..) | Need::Input(_));
            return match variables {
                _ if !is_own && !self.host.others.iter().any(is_listed) => {
                    Err(format!("{dialect} has no placeholder for `{key}`"))
                }
                Variables::Braces => Ok(format!("{{{key}}}")),
                _ => Ok(format!("${{{key}}}")),
            };
        };
        match (variables, field) {
            (Variables::BareInHeaders, Field::Header) => {
                if !self.names.iter().any(|known| known == name) {
                    self.names.push(name.to_owned());
                }
                Ok(format!("${{{name}}}"))
            }
            (Variables::Bare, _) => Ok(format!("${{{name}}}")),
            (Variables::Env, _) | (Variables::EnvInMaps, Field::Env | Field::Header) => {
                Ok(format!("${{env:{name}}}"))
            }
            (Variables::Braces, _) => Ok(format!("{{env:{name}}}")),
            (Variables::Expression, _) => Ok(format!("${{{{ secrets.{name} }}}}")),
            _ if self.host.variable_names.is_some() => Err(format!(
                "{dialect} would not fill in the placeholder for {name} there; it passes a variable \
                 on under its own name, or as a header's value or bearer token"
            )),
            _ => Err(format!(
                "{dialect} would not fill in the placeholder for {name} there; give the value, or \
                 add the server to a file of mcp-host, and `mcp-host serve` to this one"
            )),
        }
    }
}
