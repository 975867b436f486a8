//! Behind a real nginx, with certificates from a real `openssl`.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use mcp_host_core::{ConnectOptions, Endpoint};
use mcp_host_testkit::Script;
use tokio::process::{Child, Command};

use crate::support::*;

const CALLS: i64 = 5000;

/// Makes `NAME.pem` and `NAME.key`.
async fn certificate(folder: &Path, name: &str, curve: &str, more: &str) {
    let args = format!(
        "req -x509 -nodes -subj /CN={name} -newkey ec -pkeyopt ec_paramgen_curve:{curve} \
         -out {name}.pem -keyout {name}.key {more}"
    );
    let mut openssl = Command::new("openssl");
    let output = openssl.args(args.split_whitespace()).current_dir(folder).output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
}

/// Serves `upstream` by HTTP/2 with `server.pem`, and gives the URL.
async fn nginx(folder: &Path, upstream: &str) -> (Child, String) {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
    let temporary = temporary.map(|it| format!("{it}_temp_path {it};")).concat();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{ worker_connections 1000; }}
        http {{
            {temporary}
            log_format short '$server_protocol $connection';
            access_log access.log short;
            upstream mcp {{ server {upstream}; keepalive 64; }}
            server {{
                listen {address} ssl http2;
                ssl_certificate server.pem; ssl_certificate_key server.key;
                ssl_protocols TLSv1.2 TLSv1.3;
                location / {{
                    proxy_pass http://mcp; proxy_http_version 1.1; proxy_set_header Connection '';
                }}
            }}
        }}"
    );
    std::fs::write(folder.join("nginx.conf"), config).unwrap();
    let mut command = Command::new("nginx");
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder).kill_on_drop(true);
    let mut nginx = command.spawn().unwrap();
    while tokio::net::TcpStream::connect(address).await.is_err() {
        assert!(nginx.try_wait().unwrap().is_none(), "nginx ended");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    (nginx, format!("https://{address}/mcp"))
}

/// nginx ends a connection with GOAWAY after 1,000 requests, while more are on their way.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nginx and openssl"]
async fn no_call_fails_or_runs_twice_over_http2() {
    let (server, folder) = (Script::modern().http(), tempfile::tempdir().unwrap());
    certificate(folder.path(), "server", "P-256", "").await;
    let (_nginx, url) = nginx(folder.path(), &server.address().to_string()).await;
    let endpoint = Endpoint::http(url).with_ca_file(folder.path().join("server.pem"));
    let peer = Peer::open(&endpoint, ConnectOptions::new()).await.unwrap();
    stream::iter(0..CALLS).for_each_concurrent(50, |id| peer.assert_works(id)).await;

    let mut ran: Vec<_> = server.record().runs("echo").iter().map(|it| it.id().as_i64()).collect();
    ran.sort_unstable();
    assert!(ran.into_iter().eq((0..CALLS).map(Some)));
    let log = std::fs::read_to_string(folder.path().join("access.log")).unwrap();
    let connections: HashSet<_> = log.lines().collect();
    assert!(connections.len() >= 5 && connections.iter().all(|it| it.starts_with("HTTP/2")));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nginx and openssl"]
async fn an_authority_with_a_p521_key_is_trusted_and_its_namesake_is_not() {
    let server = Script::modern().http();
    for (digest, curve) in [("-sha256", "P-256"), ("-sha384", "P-384"), ("-sha512", "P-521")] {
        let folder = tempfile::tempdir().unwrap();
        let issued = format!(
            "{digest} -CA authority.pem -CAkey authority.key -addext subjectAltName=IP:127.0.0.1 \
             -addext basicConstraints=CA:FALSE"
        );
        certificate(folder.path(), "authority", "P-521", "").await;
        certificate(folder.path(), "server", curve, &issued).await;
        let (_nginx, url) = nginx(folder.path(), &server.address().to_string()).await;
        let endpoint = Endpoint::http(url).with_ca_file(folder.path().join("authority.pem"));
        Peer::open(&endpoint, ConnectOptions::new()).await.unwrap().assert_works(1).await;

        certificate(folder.path(), "authority", "P-521", "").await;
        let error = get_from(&endpoint).await.unwrap_err();
        assert!(error.to_string().contains("untrusted"), "{error}");
    }
}
