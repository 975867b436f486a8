use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use mcp_host_core::{Cause, ConnectOptions, Connector, Delivery, Endpoint};
use mcp_host_testkit::{Script, TestServer};
use mcp_transport_http::HttpConnector;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair,
};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

/// A private authority, with its certificate in a file.
pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: tempfile::TempDir,
}

impl Authority {
    pub(crate) fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let authority = Self { issuer, folder: tempfile::tempdir().unwrap() };
        std::fs::write(authority.file(), authority.issuer.pem()).unwrap();
        authority
    }

    pub(crate) fn file(&self) -> PathBuf {
        self.folder.path().join("ca.pem")
    }

    pub(crate) fn issue(&self, params: CertificateParams) -> (Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        (params.signed_by(&key, &self.issuer).unwrap(), key)
    }

    /// Serves `server` over TLS, and gives the URL.
    pub(crate) async fn front(&self, server: &TestServer, params: CertificateParams) -> String {
        front(server, server_config(self.issue(params), None)).await
    }
}

/// With `clients`, it demands a certificate from that authority.
pub(crate) fn server_config(
    (certificate, key): (Certificate, KeyPair),
    clients: Option<&Authority>,
) -> rustls::ServerConfig {
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let config = rustls::ServerConfig::builder();
    let config = match clients {
        None => config.with_no_client_auth(),
        Some(authority) => {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(authority.issuer.der().clone()).unwrap();
            #[allow(deprecated, reason = "as above")]
            let verifier = rustls::server::WebPkiClientVerifier::builder(roots.into());
            config.with_client_cert_verifier(verifier.build().unwrap())
        }
    };
    config.with_single_cert(vec![certificate.into()], key.into()).unwrap()
}

async fn front(server: &TestServer, config: rustls::ServerConfig) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/mcp?key={MARK}", listener.local_addr().unwrap());
    tokio::spawn(relay(listener, Arc::new(config).into(), server.address()));
    url
}

async fn relay(listener: TcpListener, acceptor: tokio_rustls::TlsAcceptor, to: SocketAddr) {
    while let Ok((socket, _)) = listener.accept().await {
        let handshake = acceptor.accept(socket);
        tokio::spawn(async move {
            tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(to).await?)
                .await
        });
    }
}

pub(crate) fn for_loopback() -> CertificateParams {
    CertificateParams::new(["127.0.0.1".to_owned()]).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_private_authority_is_trusted_only_where_its_file_is_named() {
    let (authority, server) = (Authority::new("ours"), Script::modern().http());
    let url = authority.front(&server, for_loopback()).await;
    let (connector, mut peer) = (HttpConnector::new(), Peer::modern(&server).await);
    let trusting = Endpoint::http(&*url).with_ca_file(authority.file());
    peer.transport = connector.connect(&trusting, ConnectOptions::new()).await.unwrap();
    peer.assert_works(1).await;

    // The connection that is now in the pool must not serve one who lacks the file.
    let other = Authority::new("another");
    let doubting = trusting.clone().with_ca_file(other.file());
    peer.transport = connector.connect(&doubting, ConnectOptions::new()).await.unwrap();
    assert_failure(
        &failure(peer.echo(2)).await,
        Delivery::NotSent,
        Cause::Io,
        "issuer of the server's certificate is untrusted",
    );

    let bundle = format!("\u{feff}{}# ours\n{}", other.issuer.pem(), authority.issuer.pem());
    std::fs::write(other.file(), bundle.replace('\n', "\r\n")).unwrap();
    peer.transport = connector.connect(&doubting, ConnectOptions::new()).await.unwrap();
    peer.assert_works(3).await;
    assert_eq!(server.record().calls("echo").len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn name_expiry_and_use_are_checked_for_a_private_authority_too() {
    let (authority, server) = (Authority::new("ours"), Script::modern().http());
    let mut expired = for_loopback();
    expired.not_after = rcgen::date_time_ymd(2001, 1, 1);
    let mut marked = for_loopback();
    marked.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let misnamed = CertificateParams::new(["other.test".to_owned()]).unwrap();
    for (params, words) in
        [(expired, "has expired"), (misnamed, "another host name"), (marked, "CA:FALSE")]
    {
        let url = authority.front(&server, params).await;
        let error = get(&url, Some(&authority.file())).await.unwrap_err();
        assert_failure(&error, Delivery::NotSent, Cause::Io, words);
    }
    assert!(server.record().received().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unusable_ca_file_is_named_as_such() {
    let (server, folder) = (Script::modern().http(), tempfile::tempdir().unwrap());
    let file = folder.path().join(MARK);
    let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for (content, words) in
        [(None, "cannot read"), (Some("hello"), "no certificate"), (Some(damaged), "damaged")]
    {
        content.into_iter().for_each(|content| std::fs::write(&file, content).unwrap());
        let error = get(&server.url(), Some(&file)).await.unwrap_err();
        assert_failure(&error, Delivery::NotSent, Cause::Io, words);
    }
    let error = get(&server.url(), Some(folder.path())).await.unwrap_err();
    assert_failure(&error, Delivery::NotSent, Cause::Io, "regular file");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_self_signed_certificate_is_trusted_if_it_is_the_named_one_and_valid() {
    let (server, folder) = (Script::modern().http(), tempfile::tempdir().unwrap());
    let self_signed = |names: &[&str], last_year| {
        let mut params =
            CertificateParams::new(names.iter().map(|&it| it.into()).collect::<Vec<_>>()).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let key = KeyPair::generate().unwrap();
        (params.self_signed(&key).unwrap(), key)
    };
    let file = folder.path().join("own.pem");
    for (names, last_year, refusal) in [
        (&["127.0.0.1"][..], 4000, None),
        (&[], 4000, None),
        (&["other.test"], 4000, Some("another host name")),
        (&["127.0.0.1"], 2001, Some("has expired")),
    ] {
        let own = self_signed(names, last_year);
        std::fs::write(&file, own.0.pem()).unwrap();
        let url = front(&server, server_config(own, None)).await;
        let endpoint = Endpoint::http(url).with_ca_file(&file);
        let peer = Peer::open(&endpoint, ConnectOptions::new()).await.unwrap();
        match refusal {
            None => peer.assert_works(1).await,
            Some(words) => {
                assert_failure(&failure(peer.echo(1)).await, Delivery::NotSent, Cause::Io, words)
            }
        }
        let impostor = front(&server, server_config(self_signed(names, 4000), None)).await;
        let error = get(&impostor, Some(&file)).await.unwrap_err();
        assert_failure(&error, Delivery::NotSent, Cause::Io, "untrusted");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_certificate_is_presented_only_for_the_endpoint_that_names_it() {
    let (authority, server) = (Authority::new("ours"), Script::modern().http());
    let url =
        front(&server, server_config(authority.issue(for_loopback()), Some(&authority))).await;
    let (certificate, key) = authority.issue(CertificateParams::default());
    let write = |name, text: String| {
        let path = authority.folder.path().join(name);
        std::fs::write(&path, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();
        path
    };
    let bare = Endpoint::http(url).with_ca_file(authority.file());
    let keyless = bare.clone().with_client_cert(write("cert", certificate.pem()));
    let (connector, mut peer) = (HttpConnector::new(), Peer::modern(&server).await);
    for endpoint in [
        keyless.clone().with_client_key(write("key", key.serialize_pem())),
        bare.clone().with_client_cert(write("both", key.serialize_pem() + &certificate.pem())),
    ] {
        peer.transport = connector.connect(&endpoint, ConnectOptions::new()).await.unwrap();
        peer.assert_works(1).await;
    }
    peer.transport = connector.connect(&bare, ConnectOptions::new()).await.unwrap();
    failure(peer.echo(2)).await;
    assert_eq!(server.record().received().len(), 2);

    let other_key = write("other", KeyPair::generate().unwrap().serialize_pem());
    for (endpoint, words) in [
        (keyless.clone().with_client_key(other_key), "is not the key of"),
        (keyless, "`client_cert` holds no unencrypted private key"),
    ] {
        assert_failure(
            &get_from(&endpoint).await.unwrap_err(),
            Delivery::NotSent,
            Cause::Io,
            words,
        );
    }
}
