//! Lists of allowed and denied servers that go by what an entry starts or reaches.

use super::{items, strings};
use crate::diagnostic::Diagnostic;
use crate::document::Node;
use crate::filter::glob_matches;
use mcp_host_core::Endpoint;
use mcp_interp::{Syntax, Template};
use std::sync::Arc;
use url::{Position, Url};

/// Each list comes with the setting that holds it.
#[derive(Default)]
pub(crate) struct Targets {
    allowed: Vec<(Vec<Target>, Arc<str>)>,
    denied: Vec<(Vec<Target>, Arc<str>)>,
}

enum Target {
    Name(String),
    /// The whole command line.
    Command(Vec<String>),
    /// A glob. Without a path, it matches every path.
    Url(String),
    AnyCommand,
}

impl Targets {
    pub(super) fn allow(&mut self, list: Node, place: &Arc<str>) -> Option<()> {
        self.allowed.push((read(list, str::to_owned)?, Arc::clone(place)));
        Some(())
    }

    pub(super) fn deny(&mut self, list: Node, place: &Arc<str>) -> Option<()> {
        // Whatever its host would put in for a placeholder is denied.
        let widen = |text: &str| {
            let template = Template::parse_with(text, Syntax::new().lenient());
            template.and_then(|it| it.render(|_| Some("*"))).unwrap_or_else(|_| text.to_owned())
        };
        self.denied.push((read(list, widen)?, Arc::clone(place)));
        Some(())
    }

    /// Allows hosts, each with or without a scheme and a port. `*.example.com` includes the domain.
    pub(super) fn allow_domains(&mut self, list: Node, place: &Arc<str>) -> Option<()> {
        let mut targets = vec![Target::AnyCommand];
        for domain in strings(list)? {
            let (scheme, host) = domain.split_once("://").unwrap_or(("*", domain));
            let host = host.trim_end_matches('/');
            for host in [host, host.trim_start_matches("*.")] {
                targets
                    .extend(["", ":*"].map(|port| Target::Url(format!("{scheme}://{host}{port}"))));
            }
        }
        if !list.is_empty() {
            self.allowed.push((targets, Arc::clone(place)));
        }
        Some(())
    }

    #[cfg(feature = "write")]
    pub(crate) fn is_empty(&self) -> bool {
        self.allowed.is_empty() && self.denied.is_empty()
    }

    /// Why the server `name` at `endpoint` must not be used.
    pub(crate) fn refusal(&self, name: &str, endpoint: &Endpoint) -> Option<Diagnostic> {
        let denies =
            |list: &[Target]| list.iter().any(|it| it.matches(name, endpoint, glob_matches));
        let allows = |list: &[Target]| {
            // A name counts only in a list that says nothing more exact for this kind of server.
            let is_exact = |target: &Target| match target {
                Target::Name(_) => false,
                Target::Url(_) => endpoint.url().is_some(),
                Target::Command(_) | Target::AnyCommand => endpoint.url().is_none(),
            };
            let by_name = !list.iter().any(is_exact);
            let mut counting = list.iter().filter(|target| by_name || is_exact(target));
            counting.any(|target| target.matches(name, endpoint, str::eq))
        };
        let denying = self.denied.iter().find(|(list, _)| denies(list));
        let (_, place) = denying.or_else(|| self.allowed.iter().find(|(list, _)| !allows(list)))?;
        Some(Diagnostic::warning(format!("{place} does not allow this server")))
    }
}

fn read(list: Node, value: impl Fn(&str) -> String) -> Option<Vec<Target>> {
    let target = |item: Node| {
        let member = item.members().next()?;
        Some(match &*member.key {
            "serverName" => Target::Name(member.node.text()?.to_owned()),
            "serverUrl" => Target::Url(value(member.node.text()?)),
            "serverCommand" => {
                Target::Command(strings(member.node)?.into_iter().map(&value).collect())
            }
            _ => return None,
        })
    };
    items(list)?.map(target).collect()
}

impl Target {
    fn matches(&self, name: &str, endpoint: &Endpoint, same_word: fn(&str, &str) -> bool) -> bool {
        match (self, endpoint.command(), endpoint.url()) {
            (Self::Name(listed), ..) => listed == name,
            (Self::AnyCommand, Some(_), _) => true,
            (Self::Command(words), Some(command), _) => {
                let line = [command.program()].into_iter().chain(command.args());
                words.len() == command.args().len() + 1
                    && words.iter().zip(line).all(|(word, actual)| same_word(word, actual.expose()))
            }
            (Self::Url(glob), _, Some(url)) => {
                Url::parse(url.expose()).is_ok_and(|url| url_matches(glob, &url))
            }
            _ => false,
        }
    }
}

/// The parts are matched apart, so that a `*` in the host can't reach into the path.
fn url_matches(glob: &str, url: &Url) -> bool {
    let (scheme, rest) = glob.split_once("://").unwrap_or(("*", glob));
    let (authority, path) = rest.find('/').map_or((rest, "*"), |slash| rest.split_at(slash));
    let authority = authority.to_lowercase();
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
    glob_matches(&scheme.to_lowercase(), url.scheme())
        && (glob_matches(&authority, &with_port)
            || (url.port().is_none() && glob_matches(&authority, host)))
        && (glob_matches(path, &url[Position::BeforePath..]) || glob_matches(path, url.path()))
}
