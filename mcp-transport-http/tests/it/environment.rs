//! What the process's variables decide, so each case runs in a child process.

use mcp_host_core::{ConnectOptions, Endpoint};
use mcp_host_testkit::{Action, Rule, Script, TestServer};

use crate::support::*;

fn server() -> TestServer {
    Script::modern().rule(Rule::http("GET").then(Action::status(200))).http()
}

/// What a process with only these variables prints when it asks `url`.
async fn ask(url: &str, variables: &[(&str, &str)]) -> String {
    let mut client = tokio::process::Command::new(std::env::current_exe().unwrap());
    client.args(["--exact", "--ignored", "--nocapture", "environment::client"]);
    client.env_clear().envs(std::env::var("SystemRoot").map(|root| ("SystemRoot", root)));
    let output = client.env("URL", url).envs(variables.iter().copied()).output().await.unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(printed.contains("1 passed"), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    printed
}

#[tokio::test]
#[ignore = "runs as a child of other tests"]
async fn client() {
    let url = std::env::var("URL").expect("set by the parent");
    let ca_file = std::env::var_os("CA_FILE").map(std::path::PathBuf::from);
    if let Err(error) = get(&url, ca_file.as_deref()).await {
        return println!("failed: {error}");
    }
    let endpoint = ca_file.into_iter().fold(Endpoint::http(url), Endpoint::with_ca_file);
    Peer::open(&endpoint, ConnectOptions::new()).await.unwrap().assert_works(1).await;
    println!("connected");
}

#[tokio::test]
async fn proxy_variables_count_in_either_case() {
    for (name, exemptions, is_proxied) in [
        ("HTTP_PROXY", &[][..], true),
        ("http_proxy", &[("HTTP_PROXY", "")], true),
        ("all_proxy", &[], true),
        ("HTTPS_PROXY", &[], false),
        ("HTTP_PROXY", &[("NO_PROXY", "other.test")], true),
        ("HTTP_PROXY", &[("no_proxy", "other.test, 127.0.0.1")], false),
        ("http_proxy", &[("NO_PROXY", "127.0.0.0/8")], false),
        ("HTTP_PROXY", &[("NO_PROXY", ""), ("no_proxy", "127.0.0.1")], false),
        ("HTTP_PROXY", &[("NO_PROXY", "*")], false),
    ] {
        let (origin, proxy) = (server(), server());
        let printed = ask(&origin.url(), &[exemptions, &[(name, &proxy.origin())]].concat()).await;
        assert!(printed.contains("connected"), "{printed}");
        let seen = [&origin, &proxy].map(|server| server.record().received().len());
        assert_eq!(seen, if is_proxied { [0, 2] } else { [2, 0] }, "{name} {exemptions:?}");
    }
}

#[tokio::test]
async fn a_proxy_needs_no_scheme() {
    let (origin, proxy) = (server(), server());
    ask(&origin.url(), &[("HTTP_PROXY", &proxy.address().to_string())]).await;
    assert_eq!([&origin, &proxy].map(|server| server.record().received().len()), [0, 2]);
}

#[tokio::test]
async fn a_malformed_proxy_variable_is_named_and_nothing_is_sent() {
    let server = server();
    let address = server.address();
    for (name, value) in [
        ("HTTP_PROXY", format!("http://ann:{MARK}@{address}a")),
        ("https_proxy", format!("{address}a")),
        ("ALL_PROXY", format!("htp://{address}")),
    ] {
        let printed = ask(&server.url(), &[(name, &value)]).await;
        let words = format!("{name} is not a valid proxy URL").to_lowercase();
        assert!(printed.to_lowercase().contains(&words) && !printed.contains(MARK), "{printed}");
    }
    assert!(server.record().received().is_empty());
}

/// Only here can a variable stand in for the system's roots.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn system_roots_are_added_to_and_needed_only_for_tls() {
    use crate::tls::{Authority, for_loopback};
    let (public, private, server) = (Authority::new("public"), Authority::new("private"), server());
    let public_url = public.front(&server, for_loopback()).await;
    let private_url = private.front(&server, for_loopback()).await;
    let [public, private] = [&public, &private].map(|ca| ca.file().to_str().unwrap().to_owned());
    let (roots, no_roots) = (("SSL_CERT_FILE", &*public), ("SSL_CERT_FILE", "/dev/null"));
    let ca_file = ("CA_FILE", &*private);

    for (url, variables, words) in [
        (&private_url, &[roots][..], "certificate is untrusted; if it is your own authority"),
        (&private_url, &[roots, ca_file], "connected"),
        (&public_url, &[roots, ca_file], "connected"),
        (&public_url, &[no_roots], "no root certificates"),
        (&private_url, &[no_roots, ca_file], "connected"),
        (&server.url(), &[no_roots], "connected"),
    ] {
        let printed = ask(url, variables).await;
        assert!(printed.contains(words), "{variables:?}: {printed}");
    }
}
