//! What the process's variables decide, so each case runs in a child process.

use mcp_host_core::address::AddressGuard;
use mcp_host_core::{ConnectOptions, Endpoint};
use mcp_host_testkit::{Action, Rule, Script, TestServer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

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

#[tokio::test(flavor = "multi_thread")]
#[ignore = "runs as a child of other tests"]
async fn client() {
    let url = std::env::var("URL").expect("set by the parent");
    let mut endpoint = Endpoint::http(url);
    if let Some(ca_file) = std::env::var_os("CA_FILE") {
        endpoint = endpoint.with_ca_file(ca_file);
    }
    if let Ok(allowed) = std::env::var("ALLOWED") {
        endpoint = endpoint.with_guard(AddressGuard::public_or([allowed.parse().unwrap()]));
    }
    if let Err(error) = get_from(&endpoint).await {
        return println!("{:?}: {error}", error.cause());
    }
    Peer::open(&endpoint, ConnectOptions::new()).await.unwrap().assert_works(1).await;
    println!("connected");
}

/// Only a proxy knows this name.
const BEHIND_PROXY: &str = "http://mcp.test/mcp";

#[tokio::test(flavor = "multi_thread")]
async fn a_proxy_is_used_for_all_but_loopback() {
    let (origin, proxy) = (server(), server());
    let variables = [("http_proxy", &*proxy.address().to_string())];
    assert!(ask(&origin.url(), &variables).await.contains("connected"));
    assert!(proxy.record().received().is_empty());
    assert!(ask(BEHIND_PROXY, &variables).await.contains("connected"));
    assert_eq!([&origin, &proxy].map(|server| server.record().received().len()), [2, 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_guard_lets_only_a_named_proxy_be_used() {
    let proxy = server();
    let port = proxy.address().port();
    for host in ["127.0.0.1", "localhost"] {
        let address = format!("{host}:{port}");
        let before = proxy.record().received().len();
        let printed = ask(BEHIND_PROXY, &[("HTTP_PROXY", &address), ("ALLOWED", "::2")]).await;
        assert!(printed.contains("Denied: a proxy hides"), "{printed}");
        assert_eq!(proxy.record().received().len(), before);
        let printed =
            ask(BEHIND_PROXY, &[("HTTP_PROXY", &address), ("ALLOWED", "127.0.0.1")]).await;
        assert!(printed.contains("connected"), "{printed}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_socks_proxy_is_given_the_name() {
    let (origin, listener) = (server(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (proxy, to) = (format!("socks5h://{}", listener.local_addr().unwrap()), origin.address());
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            tokio::spawn(async move {
                let (mut greeting, mut request) = ([0; 3], [0; 15]);
                socket.read_exact(&mut greeting).await?;
                socket.write_all(&[5, 0]).await?;
                socket.read_exact(&mut request).await?;
                assert_eq!(&request, b"\x05\x01\x00\x03\x08mcp.test\x00\x50");
                socket.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
                tokio::io::copy_bidirectional(&mut socket, &mut TcpStream::connect(to).await?).await
            });
        }
    });
    let printed = ask(BEHIND_PROXY, &[("ALL_PROXY", &proxy)]).await;
    assert!(printed.contains("connected"), "{printed}");
    assert_eq!(origin.record().calls("echo")[0].header("host"), Some("mcp.test"));
}

/// Only here can a variable stand in for the system's roots.
#[cfg(target_os = "linux")]
#[tokio::test(flavor = "multi_thread")]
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
