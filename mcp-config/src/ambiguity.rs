//! Two hosts' user files with one name for different servers. Nobody ranked those files.

use crate::diagnostic::Diagnostic;
use crate::entry::Entry;
use crate::origin::Origin;
use crate::template::Text;
use crate::{Dialect, ServerSpec};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// `spec`, or an invalid entry in its place if it hides another host's that says something else.
pub(crate) fn refuse_if_ambiguous(spec: &ServerSpec) -> ServerSpec {
    let top = &spec.entry;
    // Our own file is where a user settles it.
    if top.disabled || spec.dialect() == Dialect::default() {
        return spec.clone();
    }
    // Each host's last word counts.
    let mut rivals: Vec<&Arc<Entry>> = vec![top];
    for entry in &spec.hidden {
        if rivals.iter().all(|rival| rival.origin.dialect != entry.origin.dialect) {
            rivals.push(entry);
        }
    }
    rivals.retain(|rival| !rival.disabled);
    if rivals[1..].iter().all(|rival| meaning(rival) == meaning(top)) {
        return spec.clone();
    }
    let files = rivals.iter().filter_map(|rival| rival.origin.source.path());
    let files: Vec<_> = files.map(|path| path.display().to_string()).collect();
    let problem = Diagnostic::error(format!(
        "the name is ambiguous, since these files define it differently: {}; pick one with -c FILE",
        files.join(", ")
    ));
    let problem = top.own(problem.at(top.at).with_help("or rename one of the entries"));
    let origin = Origin {
        source: Arc::clone(&top.origin.source),
        dialect: top.origin.dialect,
        slips: HashMap::from([(top.id.clone(), vec![problem.clone()])]),
        ..Origin::default()
    };
    let entry = Entry {
        id: top.id.clone(),
        at: top.at,
        origin: Arc::new(origin),
        diagnostics: [problem].into_iter().collect(),
        ..Entry::default()
    };
    ServerSpec { entry: Arc::new(entry), hidden: spec.hidden.clone() }
}

/// What an entry reaches, as whom, and with which tools, whatever its dialect's spelling.
fn meaning(entry: &Entry) -> impl PartialEq {
    let value = |text: &Text| {
        let with_names = text.render(|key| Some(format!("\0{:?}\0", entry.origin.need(key))));
        (with_names.ok(), text.render(|_| None::<&str>).ok())
    };
    let (local, remote) = (entry.local(), entry.remote());
    let program = match (&local.words[..], &local.args[..]) {
        ([_, ..], []) => &local.words[..],
        _ => local.command.as_slice(),
    };
    let line: Vec<_> = program.iter().chain(&local.args).map(value).collect();
    let env: BTreeMap<_, _> = local.env.iter().map(|(name, text)| (name, value(text))).collect();
    let headers: BTreeMap<_, _> =
        remote.headers.iter().map(|it| (it.name.as_str(), value(&it.value))).collect();
    let others = [
        remote.url.as_ref(),
        local.cwd.as_deref(),
        remote.client_cert.as_deref(),
        remote.headers_helper.as_ref().map(|helper| &helper.text),
    ];
    let env_files: Vec<_> = local.env_files.iter().map(value).collect();
    let mut oauth: Vec<_> = remote.oauth.fields.iter().map(|(_, text)| value(text)).collect();
    oauth.sort();
    let open: Vec<_> = entry.open_filters.iter().flat_map(|it| &it.items).map(value).collect();
    let filter = entry.filter.as_deref().map(|it| it.within(&entry.id)).unwrap_or_default();
    (line, env, headers, others.map(|text| text.map(value)), env_files, oauth, open, filter)
}
