use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use mcp_host_core::{Cause, ConnectOptions, Connector, Delivery, Endpoint};
use mcp_host_testkit::{Script, TestServer};
use mcp_transport_http::HttpConnector;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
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

    /// Serves `server` over TLS, and gives the URL.
    pub(crate) async fn front(&self, server: &TestServer, params: CertificateParams) -> String {
        let key = KeyPair::generate().unwrap();
        let certificate = params.signed_by(&key, &self.issuer).unwrap();
        #[allow(deprecated, reason = "ring is the only provider that is built")]
        let config = rustls::ServerConfig::builder().with_no_client_auth();
        let config = config.with_single_cert(vec![certificate.into()], key.into()).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}/mcp?key={MARK}", listener.local_addr().unwrap());
        tokio::spawn(relay(listener, Arc::new(config).into(), server.address()));
        url
    }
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

#[tokio::test]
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

#[tokio::test]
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

#[tokio::test]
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
