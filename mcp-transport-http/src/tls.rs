//! Which certificates are trusted.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use mcp_host_core::{Delivery, TransportError};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use rustls_platform_verifier::Verifier;

use crate::failure::{cause_of, unusable};

const CA_FILE_BYTES: u64 = 16 << 20;
const NO_ROOTS: &str = "the system has no root certificates; install them, or set `ca_file`";

/// A file of authorities as it is now, so that one that was replaced is read again.
#[derive(PartialEq)]
pub(crate) struct CaFile {
    path: PathBuf,
    bytes: u64,
    modified: Option<SystemTime>,
}

impl CaFile {
    pub(crate) fn find(path: &Path) -> Result<Self, TransportError> {
        let file = path.metadata().map_err(unreadable)?;
        if !file.is_file() || file.len() > CA_FILE_BYTES {
            return Err(unusable("`ca_file` must be a regular file of at most 16 MiB"));
        }
        Ok(Self { path: path.to_owned(), bytes: file.len(), modified: file.modified().ok() })
    }

    fn authorities(&self) -> Result<Vec<CertificateDer<'static>>, TransportError> {
        let bytes = std::fs::read(&self.path).map_err(unreadable)?;
        let pem = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let damaged = || unusable("`ca_file` holds a damaged certificate");
        let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem).collect();
        let found = found.map_err(|_| damaged())?;
        match RootCertStore::empty().add_parsable_certificates(found.iter().cloned()) {
            (0, 0) => Err(unusable("`ca_file` holds no certificate in PEM format")),
            (_, 0) => Ok(found),
            _ => Err(damaged()),
        }
    }
}

fn unreadable(error: io::Error) -> TransportError {
    let message = format!("cannot read `ca_file`: {error}");
    TransportError::new(Delivery::NotSent, cause_of(&error), message)
}

pub(crate) fn config(ca_file: Option<&CaFile>) -> Result<ClientConfig, TransportError> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds far faster")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = LazyVerifier {
        authorities: ca_file.map(CaFile::authorities).transpose()?.unwrap_or_default(),
        provider: Arc::clone(&provider),
        loaded: OnceLock::new(),
    };
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|why| unusable(format!("cannot set up TLS: {why}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// A failed handshake in our own words, since those of rustls may name the host.
pub(crate) fn explain(error: &Error) -> &'static str {
    use CertificateError as Bad;
    match error {
        Error::InvalidCertificate(Bad::UnknownIssuer | Bad::BadSignature) => {
            "the issuer of the server's certificate is untrusted; if it is your own authority, \
             name its PEM file in `ca_file`"
        }
        Error::InvalidCertificate(Bad::Expired | Bad::ExpiredContext { .. }) => {
            "the server's certificate has expired"
        }
        Error::InvalidCertificate(Bad::NotValidYet | Bad::NotValidYetContext { .. }) => {
            "the server's certificate is not valid yet; check this machine's clock"
        }
        Error::InvalidCertificate(Bad::NotValidForName | Bad::NotValidForNameContext { .. }) => {
            "the server's certificate is for another host name"
        }
        // What `openssl req -x509` makes. rustls has no variant of its own for it.
        Error::InvalidCertificate(Bad::Other(why)) if why.to_string() == "CaUsedAsEndEntity" => {
            "the server's certificate is untrusted, as it is marked as an authority's; issue it \
             with `CA:FALSE`, and name its issuer in `ca_file`"
        }
        Error::InvalidCertificate(_) => "the server's certificate is untrusted",
        Error::InvalidMessage(_) => "the server does not speak TLS; the URL may need http://",
        Error::General(why) if why == NO_ROOTS => NO_ROOTS,
        _ => "the TLS handshake failed",
    }
}

/// The platform's verifier, built at the first handshake. Plain HTTP thus neither needs the
/// system's roots nor waits for them to load.
#[derive(Debug)]
struct LazyVerifier {
    authorities: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
    loaded: OnceLock<Verifier>,
}

impl LazyVerifier {
    fn load(&self) -> Result<&Verifier, Error> {
        if let Some(verifier) = self.loaded.get() {
            return Ok(verifier);
        }
        let verifier =
            Verifier::new_with_extra_roots(self.authorities.clone(), Arc::clone(&self.provider))
                .map_err(|_| Error::General(NO_ROOTS.to_owned()))?;
        Ok(self.loaded.get_or_init(|| verifier))
    }
}

impl ServerCertVerifier for LazyVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.load()?.verify_server_cert(end_entity, intermediates, name, ocsp_response, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.load()?.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.load()?.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
