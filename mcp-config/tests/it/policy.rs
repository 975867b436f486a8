use crate::support::*;
use mcp_config::{Policy, State};
use serde_json::json;

#[test]
fn forbidden_variables_are_never_read() {
    let scope =
        scope(&[("OK", "1"), ("NO", "2")]).policy(Policy::new().variables(|name| name == "OK"));
    for entry in [json!({"command": "${NO:-x}"}), json!({"command": "a", "inherit_env": ["NO"]})] {
        assert_state(
            &resolve(entry, &scope),
            State::Invalid,
            "does not allow reading the variable NO",
        );
    }
    assert_eq!(
        env(&ready(resolve(json!({"command": "${OK}", "inherit_env": true}), &scope))),
        ["OK=1"]
    );
}

#[test]
fn files_are_judged_by_their_real_path_whether_or_not_they_exist() {
    let sandbox = Sandbox::new();
    let open = sandbox.write("open/key", "k").parent().unwrap().canonicalize().unwrap();
    sandbox.write("closed", "A=1");
    let scope = scope(&[]).policy(Policy::new().files(move |path| path.starts_with(&open)));
    let resolve = |entry: &str| {
        sandbox.load("open/c.yaml", format!("s: {{{entry}}}")).servers()[0].resolve(&scope)
    };
    assert_eq!(argv(&ready(resolve("command: '${file:key}'"))), ["k"]);
    for entry in [
        "command: '${file:../closed}'",
        "command: '${file:../absent}'",
        "command: a, envFile: ../closed",
        "url: 'http://h', ca_file: ../closed",
    ] {
        assert_state(&resolve(entry), State::Invalid, "does not allow reading this file");
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(sandbox.path("closed"), sandbox.path("open/link")).unwrap();
        assert_state(&resolve("command: '${file:link}'"), State::Invalid, "does not allow");
    }
}

#[test]
fn programs_and_resolved_urls_can_be_forbidden() {
    let policy = Policy::new().stdio(false).urls(|url| url.host_str() == Some("ok.test"));
    let scope = scope(&[("HOST", "other.test")]).policy(policy).custom_transport("mine");
    assert_eq!(url(&ready(resolve(json!({"url": "http://ok.test"}), &scope))), "http://ok.test");
    for entry in [
        json!({"url": "http://${HOST}"}),
        json!({"url": "http://ok.test", "oauth": {"issuer": "https://${HOST}"}}),
        json!({"command": "a"}),
        json!({"type": "mine", "command": "a"}),
        json!({"type": "mine", "url": "no url"}),
    ] {
        assert_state(&resolve(entry, &scope), State::Invalid, "the policy does not allow");
    }
}

#[test]
fn a_later_policy_cannot_allow_what_an_earlier_one_forbids() {
    let host = Policy::new().stdio(false).variables(|name| name != "A");
    let agent = Policy::new().stdio(true).variables(|name| name != "B");
    let scope = scope(&[("A", "a"), ("B", "b"), ("C", "c")]).policy(host).policy(agent);
    assert_eq!(url(&ready(resolve(json!({"url": "http://${C}"}), &scope))), "http://c");
    for entry in
        [json!({"command": "x"}), json!({"url": "http://${A}"}), json!({"url": "http://${B}"})]
    {
        assert_state(&resolve(entry, &scope), State::Invalid, "the policy does not allow");
    }
}

#[test]
fn the_addresses_that_both_policies_allow_go_with_the_endpoint() {
    let naming = |network: &str| Policy::new().deny_private([network.parse().unwrap()]);
    let scope = scope(&[]).policy(naming("10.0.0.0/8").and(naming("10.1.0.0/16")));
    let resolution = mcp_config::ServerSpec::http("s", "https://example.com/").resolve(&scope);
    let guard = resolution.server().unwrap().endpoint().guard();
    let allowed = ["10.1.0.1", "10.2.0.1", "::1"].map(|it| guard.allows(it.parse().unwrap()));
    assert_eq!(allowed, [true, false, false]);
}
