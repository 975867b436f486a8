use crate::support::*;
use mcp_config::{Config, Limits, Loader, State};
use serde_json::json;

#[track_caller]
fn assert_refused(loader: &Loader, text: &str, limit: &str) {
    let error = loader.parse(text).unwrap_err().to_string();
    assert!(error.contains(limit), "{error}");
}

fn in_each_syntax(servers: usize) -> [String; 3] {
    let all = |entry: fn(usize) -> String| (0..servers).map(entry).collect::<String>();
    [
        format!(
            "{{\"mcpServers\": {{{}}}}}",
            all(|n| format!("\"s{n}\": {{\"url\": \"${{A}}\"}},"))
        ),
        format!("mcpServers:\n{}", all(|n| format!("  s{n}: {{url: '${{A}}'}}\n"))),
        all(|n| format!("[mcpServers.s{n}]\nurl = '${{A}}'\n")),
    ]
}

#[test]
fn deep_nesting_is_refused_in_every_syntax() {
    let many = |piece: &str| piece.repeat(100_000);
    for text in [
        many("{\"a\":"),
        format!("a: {}", many("[")),
        many("- "),
        format!("a = {}", many("[")),
        many("a.") + "a = 1",
    ] {
        assert_refused(&Loader::new(), &text, "limit of 64");
    }
    let nested = |depth| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    assert!(Config::parse(&nested(64)).is_ok());
    assert_refused(&Loader::new(), &nested(65), "limit of 64");
    let defaults = "${A:-".repeat(65) + &"}".repeat(65);
    assert_state(
        &resolve(json!({"command": defaults}), &scope(&[])),
        State::Invalid,
        "limit of 64",
    );
}

#[test]
fn aliases_may_not_multiply_or_deepen_a_file() {
    let chain = |width: usize, length| {
        let link =
            |n: usize| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(width));
        "a0: &a0 x\n".to_owned() + &(0..length).map(link).collect::<String>()
    };
    assert_refused(
        &Loader::new(),
        &chain(9, 12),
        "aliases expand to more than the limit of 64 MiB",
    );
    assert_refused(&Loader::new(), &chain(1, 70), "limit of 64 levels");
}

#[test]
fn servers_are_counted() {
    in_each_syntax(10_001)
        .iter()
        .for_each(|text| assert_refused(&Loader::new(), text, "limit of 10000"));
    let loader = Loader::new().limits(limits(|it| it.servers = 2));
    assert_refused(
        &Loader::new(),
        &format!("mcp_servers = [{}", "{},".repeat(10_001)),
        "limit of 10000",
    );
    in_each_syntax(3).iter().for_each(|text| assert_refused(&loader, text, "limit of 2"));
    in_each_syntax(2)
        .iter()
        .for_each(|text| assert_eq!(loader.parse(text).unwrap().servers().len(), 2));
}

#[test]
fn the_largest_config_is_checked_even_on_one_line() {
    let [text, ..] = in_each_syntax(10_000);
    let report = Config::parse(&text).unwrap().check(&scope(&[]));
    let last = report.diagnostics().last().unwrap();
    assert_eq!(
        (report.diagnostics().count(), last.column()),
        (10_000, text.rfind('$').map(|at| at + 1))
    );
    assert!(last.to_string().len() < 800);
}

#[test]
fn files_are_measured() {
    let sandbox = Sandbox::new();
    let loader =
        sandbox.loader().limits(limits(|it| (it.config_bytes, it.value_file_bytes) = (40, 3)));
    let error = loader.load(sandbox.write("big.json", " ".repeat(41))).unwrap_err();
    assert!(error.to_string().contains("limit of 40 bytes"));
    sandbox.write("key", "1234");
    let config = loader.load(sandbox.write("c.yaml", "s: {command: '${file:key}'}")).unwrap();
    assert_state(&config.servers()[0].resolve(&scope(&[])), State::Invalid, "limit of 3 bytes");
}

fn limits(change: fn(&mut Limits)) -> Limits {
    let mut limits = Limits::default();
    change(&mut limits);
    limits
}

#[test]
fn values_are_counted_in_every_syntax() {
    let loader = Loader::new().limits(limits(|it| it.values = 4));
    for (before, after) in [(r#"{"other": ["#, "]}"), ("other: [", "]"), ("other = [", "]")] {
        assert!(loader.parse(&format!("{before}1, [], 3{after}")).is_ok(), "{before}");
        let error = loader.parse(&format!("{before}1, [], 3, 4{after}")).unwrap_err();
        assert!(error.to_string().ends_with("more values than the limit of 4"), "{error}");
    }
}

#[test]
fn values_within_strings_count_at_each_use() {
    // Six members, and three values in each entry's string.
    for first in ["args: &it '[1, 2, 3]'", "cwd: &it '${A}${B:-${C}}'", "command: &it a b c"] {
        let key = first.split(':').next().unwrap();
        let other = if key == "command" { "cwd" } else { "command" };
        let text = format!("a: {{{other}: x, {first}}}\nb: {{{other}: x, {key}: *it}}");
        let config = Loader::new().limits(limits(|it| it.values = 12)).parse(&text).unwrap();
        assert_eq!(config.diagnostics().count(), 0, "{first}");
        let tight = Loader::new().limits(limits(|it| it.values = 11));
        assert_refused(&tight, &text, "more values than the limit of 11");
    }
}

#[test]
fn a_long_list_in_a_string_is_not_taken_for_servers() {
    let args = json!(vec!["a"; 10_001]).to_string();
    let server = ready(resolve(json!({"command": "x", "args": args}), &scope(&[])));
    assert_eq!(argv(&server).len(), 10_002);
}

fn reasons(loader: &Loader, text: &str) -> Vec<String> {
    let report = loader.parse(text).unwrap().check(&scope(&[]));
    report.servers().iter().map(|it| it.reason().unwrap_or("ready").to_owned()).collect()
}

#[test]
fn a_value_past_its_size_spoils_only_its_entry() {
    let loader = Loader::new().limits(limits(|it| it.value_bytes = 4));
    for (dialect, key, field) in [
        ("mcp-host", "args", "args[0]"),
        ("codex", "args", "args[0]"),
        ("codex", "env_vars", "env_vars[0]"),
    ] {
        let text = format!("a: {{command: x, {key}: [FIVES]}}\nb: {{command: four}}");
        let refusal = format!("{field}: the value is larger than the limit of 4 bytes");
        let loader = loader.clone().dialect(dialect.parse().unwrap());
        assert_eq!(reasons(&loader, &text), [&refusal, "ready"]);
    }
}

#[test]
fn a_files_regular_expressions_are_measured_together_and_once_each() {
    let config = |regexes: [&str; 3]| {
        let entry = |(n, regex)| format!("s{n}: {{command: x, include_tools: ['/{regex}/']}}\n");
        regexes.into_iter().enumerate().map(entry).collect::<String>()
    };
    let refusal = "include_tools[0]: the file's regular expressions";
    let short = Loader::new().limits(limits(|it| it.regex_bytes = 5));
    assert_eq!(
        reasons(&short, &config(["a.*", "b.*", "a.*"])),
        ["ready", &format!("{refusal} are longer than the limit of 5 bytes"), "ready"]
    );
    let small = Loader::new().limits(limits(|it| it.config_bytes = 8 << 10));
    let too_much = format!("{refusal} compile to more than the limit of 8 KiB");
    assert_eq!(reasons(&small, &config([r"\w", "b.*", r"\w"])), ["ready", &too_much, "ready"]);
    let huge = "include_tools[0]: this regular expression compiles to more than 1 MiB";
    assert_eq!(reasons(&small, &config([r"\w{150}", "b.*", "c"])), [huge, &too_much, &too_much]);
}

#[test]
fn an_entry_cannot_multiply_a_value_past_the_size_of_a_config() {
    let loader = Loader::new().limits(limits(|it| it.config_bytes = 100));
    let reason = |uses| {
        let text = format!(r#"{{"s": {{"command": "x", "args": ["{}"]}}}}"#, "${A}".repeat(uses));
        let scope = mcp_config::Scope::new().environment([("A", "a".repeat(25))]);
        loader.parse(&text).unwrap().servers()[0].resolve(&scope).reason().map(str::to_owned)
    };
    assert_eq!(reason(4), None);
    assert_eq!(
        reason(5).unwrap(),
        "args[0]: the placeholders expand to more than the limit of 100 bytes"
    );
}
