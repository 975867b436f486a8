use crate::support::*;
use mcp_config::AgentsFile;

#[test]
fn agents_take_a_configs_formats_and_placeholders() {
    let sandbox = Sandbox::new();
    sandbox.write("billing.key", "from-file\n");
    let text = r#"
        [agents.billing]
        token = "${file:billing.key}"
        dir = "srv/{agent_id}"
        passthrough = true
        servers = ["crm"]
        [agents.plain]
        token = "${A}"
        [agents.unset]
        token = "${UNSET}"
        [agents.empty]
        token = "${EMPTY}""#;
    let file =
        AgentsFile::load(sandbox.write("agents.toml", text), &scope(&[("A", "a"), ("EMPTY", "")]))
            .unwrap();
    let [billing, plain] = file.agents() else { panic!("{file:?}") };
    assert_eq!(
        (billing.token().expose(), billing.identity().dir()),
        ("from-file", Some(&*sandbox.path("srv/billing")))
    );
    assert_eq!((billing.passthrough(), billing.servers()), (true, Some(&["crm".to_owned()][..])));
    assert_eq!((plain.passthrough(), plain.servers()), (false, None));
    assert_eq!(file.disabled(), ["unset", "empty"]);
    assert_eq!(
        file.diagnostics()[0].message(),
        "agent `unset`: token: the variable UNSET is not set"
    );
    assert_eq!(file.diagnostics()[0].field(), Some("token"));
}

#[test]
fn a_slip_that_could_widen_access_is_an_error() {
    for (text, cause) in [
        ("agent: {}", "no map under the key `agents`"),
        ("agents: {a: {}}", "agent `a`: it has no `token`"),
        ("agents: {a: {token: ''}}", "it has no `token`"),
        ("agents: {a: {token: t, server: [crm]}}", "the key `server` is unknown"),
        ("agents: {a: {token: t, servers: }}", "servers: expected a list"),
        ("agents: {a: {token: t, passthrough: maybe}}", "passthrough: expected true or false"),
        ("agents: {a/b: {token: t}}", "can't hold a slash"),
    ] {
        let error = AgentsFile::parse(text, &scope(&[])).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
