use crate::support::*;
use mcp_config::{AgentIdentity, AgentsFile, Config, Diagnostic, EnvFile, ServerSpec, State};
use proptest::collection::{btree_map, btree_set, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;

const NAMES: &[&str] = &["A", "B", "C", "D"];
const PIECES: &[&str] = &[
    "$",
    "{",
    "}",
    "<",
    ">",
    ":",
    "${A}",
    "$<B>",
    "${C:-x}",
    "$${A}",
    "{agent_id}",
    "\"",
    "\\",
    "é",
    "x",
];
const PUNCTUATION: &[&str] = &[
    "{", "}", "[", "]", "\"", "'", ",", ":", ": ", "=", "\n", "\n  ", " ", "\t", "#", "//", "/*",
    "\\", "- ", "&a ", "*a", "!", "|", "${", "é", "\0", "url", "servers", "command", "env", ".",
    "1",
];
/// Every value holds `QZ`, and no key does.
const MARKED: &[&str] = &[
    "{\"mcpServers\": {\"a\": {\"command\": \"QZ QZ\", \"env\": {\"K\": \"QZ${X}QZ\", \"L\": [\"QZ\"]}, \"timeout\": \"QZ\"},\n\"b\": {\"type\": \"QZ\", \"url\": \"QZ\", \"headers\": {\"Host\": \"QZ\"}}}}",
    "mcpServers:\n  a:\n    command: \"QZ\"\n    args:\n      - 'QZ${'\n    env: {K: \"QZ${X}\"}\n  b:\n    url: \"QZ://QZ\" # QZ\n    protocol: 'QZ'\n",
    "[mcpServers.a]\ncommand = 'QZ'\nargs = [\"QZ${X}\", ['QZ']]\n[mcpServers.b]\nurl = \"QZ\" # QZ\nheaders = { K = \"QZ\\n${\" }\n",
    "A=QZ\nexport B=\"QZ\nQZ\"\nQZ\n",
];

/// Everything that each reader has to say about `text`.
fn said_of(text: &str) -> Vec<Diagnostic> {
    let mut said: Vec<_> = match Config::parse(text) {
        Ok(config) => config.check(&scope(&[])).diagnostics().cloned().collect(),
        Err(error) => error.diagnostics().to_vec(),
    };
    let errors = [EnvFile::parse(text).err(), AgentsFile::parse(text, &scope(&[])).err()];
    said.extend(errors.iter().flatten().flat_map(|error| error.diagnostics()).cloned());
    said
}

fn template() -> impl Strategy<Value = String> {
    vec(select(PIECES), 0..8).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_gives_diagnostics_within_it(text in prop_oneof![any::<String>(), vec(select(PUNCTUATION), 0..30).prop_map(|it| it.concat())]) {
        for problem in said_of(&text) {
            prop_assert!(problem.to_string().contains(problem.message()));
            prop_assert!(problem.line().unwrap_or(1) <= text.matches(['\n', '\r']).count() + 1);
        }
    }

    #[test]
    fn no_value_of_a_mutated_file_is_shown(sample in select(MARKED), at in any::<Index>(), cut in 0..3usize, piece in select(PUNCTUATION)) {
        let at = at.index(sample.len());
        let mutated = [&sample[..at], piece, &sample[(at + cut).min(sample.len())..]].concat();
        for problem in said_of(&mutated).into_iter().chain(said_of(&sample[..at])) {
            prop_assert!(!format!("{problem} {problem:?}").contains("QZ"), "{problem}");
        }
    }

    #[test]
    fn three_syntaxes_give_one_model(args in vec(any::<String>(), 0..3), env in btree_map("[A-Z]{1,3}", template(), 0..3), seconds in 1..3000) {
        // A JSON string is also a YAML one and a TOML one, once what they can't hold raw is escaped.
        let quote = |text: &String| json!(text).to_string().replace('\u{feff}', "\\uFEFF");
        let args = args.iter().map(quote).collect::<Vec<_>>().join(", ");
        let pairs = |sign: &str| env.iter().map(|(name, value)| format!("\"{name}\"{sign} {}", quote(value))).collect::<Vec<_>>().join(", ");
        let [json, yaml, toml] = [
            format!(r#"{{"mcpServers": {{"s": {{"command": "x", "args": [{args}], "env": {{{}}}, "timeout": {seconds}}}}}}}"#, pairs(":")),
            format!("mcpServers:\n  s:\n    command: x\n    args: [{args}]\n    env: {{{}}}\n    timeout: {seconds}", pairs(":")),
            format!("[mcpServers.s]\ncommand = 'x'\nargs = [{args}]\nenv = {{{}}}\ntimeout = {seconds}", pairs(" =")),
        ].map(|text| {
            let resolution = Config::parse(&text).unwrap().servers()[0].resolve(&scope(&[("A", "a"), ("B", "")]));
            (resolution.state(), resolution.missing().to_vec(), resolution.server().cloned())
        });
        prop_assert_eq!((&json, &json), (&yaml, &toml));
    }

    #[test]
    fn a_server_is_skipped_exactly_when_it_needs_what_is_unset(
        uses in vec((any::<bool>(), btree_map(select(NAMES), any::<bool>(), 0..4)), 1..5),
        set in btree_set(select(NAMES), 0..4),
    ) {
        let spec = |(index, (is_http, names)): (usize, &(bool, std::collections::BTreeMap<&str, bool>))| {
            let value: String = names.iter().map(|(name, needed)| format!("${{{name}{}}}", if *needed { "" } else { ":-" })).collect();
            let id = index.to_string();
            if *is_http { ServerSpec::http(id, "http://h").with_header("K", value) } else { ServerSpec::stdio(id, "x").with_arg(value) }
        };
        let config: Config = uses.iter().enumerate().map(spec).collect();
        let scope = scope(&set.iter().map(|name| (*name, "")).collect::<Vec<_>>());
        for (resolution, (_, names)) in config.check(&scope).servers().iter().zip(&uses) {
            let unset: Vec<_> = names.iter().filter(|(name, needed)| **needed && !set.contains(*name)).map(|(name, _)| *name).collect();
            prop_assert_eq!(resolution.state(), if unset.is_empty() { State::Ready } else { State::Skipped });
            prop_assert_eq!(resolution.missing(), unset);
        }
    }

    #[test]
    fn a_template_gives_the_same_in_an_argument_and_a_header(text in template(), value in template()) {
        let scope = scope(&[("A", &value), ("B", "")]).agent(AgentIdentity::new("b?t")?);
        let remote = ServerSpec::http("s", "http://h").with_header("K", &text).resolve(&scope);
        let local = ServerSpec::stdio("s", "x").with_arg(&text).resolve(&scope);
        match remote.state() {
            State::Ready => prop_assert_eq!(headers(&ready(remote)), [format!("k: {}", argv(&ready(local))[1])]),
            State::Skipped => prop_assert_eq!(remote.missing(), local.missing()),
            _ => prop_assert!(messages(&local).iter().any(|message| message.contains("stays as text"))),
        }
    }

    #[test]
    fn resolving_leaves_the_spec_as_it_was(text in template(), first in template(), second in template()) {
        let (used, fresh) = (ServerSpec::stdio("s", "x").with_arg(&text), ServerSpec::stdio("s", "x").with_arg(&text));
        let scope_of = |value: &str| scope(&[("A", value), ("B", value)]);
        used.resolve(&scope_of(&first).agent(AgentIdentity::new("first")?));
        let (again, expected) = (used.resolve(&scope_of(&second)), fresh.resolve(&scope_of(&second)));
        prop_assert_eq!((again.server(), again.missing()), (expected.server(), expected.missing()));
    }
}
