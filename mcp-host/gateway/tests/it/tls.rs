use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use mcp_host_gateway::{Certificate, Gateway, GatewayBuilder};
use mcp_host_testkit::skip;
use rcgen::{CertifiedKey, KeyPair};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};

use crate::support::*;

type Pair = CertifiedKey<KeyPair>;

fn pair() -> Pair {
    rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap()
}

fn certificate(pair: &Pair) -> Certificate {
    Certificate::from_pem(&pair.cert.pem(), &pair.signing_key.serialize_pem()).unwrap()
}

async fn serve(builder: GatewayBuilder, pair: &Pair) -> (Gateway, SocketAddr) {
    let gateway = builder.build().unwrap();
    gateway.set_certificate(certificate(pair));
    let listener = gateway.bind("127.0.0.1:0".parse().unwrap()).await.unwrap();
    let address = listener.address();
    assert_eq!(listener.url(), format!("https://{address}"));
    tokio::spawn(listener.serve(std::future::pending()));
    (gateway, address)
}

async fn health(address: SocketAddr, trusted: &Pair) -> io::Result<String> {
    let mut roots = RootCertStore::empty();
    roots.add(trusted.cert.der().clone()).unwrap();
    #[allow(deprecated, reason = "as in the gateway")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(provider.into());
    let config = config.with_safe_default_protocol_versions().unwrap();
    let config = Arc::new(config.with_root_certificates(roots).with_no_client_auth());
    let (name, stream) = ("localhost".try_into().unwrap(), TcpStream::connect(address).await?);
    let mut stream = TlsConnector::from(config).connect(name, stream).await?;
    stream.write_all(b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n").await?;
    let mut response = String::new();
    soon(stream.read_to_string(&mut response)).await?;
    Ok(response)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_new_certificate_is_used_from_the_next_connection() {
    let (first, second) = (pair(), pair());
    let (gateway, address) = serve(builder([]), &first).await;
    let _silent = TcpStream::connect(address).await.unwrap();
    assert!(health(address, &first).await.unwrap().ends_with("ok\n"));
    gateway.set_certificate(certificate(&second));
    assert!(health(address, &second).await.unwrap().ends_with("ok\n"));
    assert!(health(address, &first).await.is_err());
}

#[tokio::test]
async fn a_client_that_never_shakes_hands_loses_its_connection() {
    let hasty = limits(|it| it.header_timeout = BRIEF);
    let (_gateway, address) = serve(builder([]).limits(hasty), &pair()).await;
    let mut silent = TcpStream::connect(address).await.unwrap();
    skip(BRIEF).await;
    assert_eq!(soon(silent.read(&mut [0])).await.unwrap(), 0);
}

#[test]
fn what_cannot_be_served_is_named() {
    let (one, other) = (pair(), pair());
    let (chain, key) = (one.cert.pem(), one.signing_key.serialize_pem());
    for (chain, key, cause) in [
        (&key, &key, "the certificate is not in PEM"),
        (&chain, &chain, "the key is not an unencrypted"),
        (&chain, &other.signing_key.serialize_pem(), "not that of the certificate"),
    ] {
        let error = Certificate::from_pem(chain, key).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let both = format!("{key}{chain}").replace('\n', "\r\n");
    Certificate::from_pem(&both, &both).unwrap();
}
