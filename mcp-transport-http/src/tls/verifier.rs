//! Which servers' certificates are trusted.

use std::sync::Arc;

use mcp_host_core::TransportError;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::failure::unusable;

/// The platform's verifier, which also takes a certificate that is itself in `ca_file`.
#[derive(Debug)]
pub(super) struct Verifier {
    platform: rustls_platform_verifier::Verifier,
    named: Vec<CertificateDer<'static>>,
}

impl Verifier {
    /// Reads the system's roots.
    pub(super) fn new(
        named: Vec<CertificateDer<'static>>,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, TransportError> {
        let platform =
            rustls_platform_verifier::Verifier::new_with_extra_roots(named.clone(), provider);
        let platform = platform.map_err(|_| {
            unusable("the system has no root certificates; install them, or set `ca_file`")
        })?;
        Ok(Self { platform, named })
    }
}

/// Checks the dates and names of a certificate that needs no issuer.
fn verify_named(
    certificate: &CertificateDer<'_>,
    name: &ServerName<'_>,
    now: UnixTime,
) -> Result<(), Error> {
    let certificate = ParsedCertificate::try_from(certificate)?;
    // The dates are checked first, so either of these two faults shows that they hold.
    let no_roots = RootCertStore::empty();
    match verify_server_cert_signed_by_trust_anchor(&certificate, &no_roots, &[], now, &[]) {
        Err(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {}
        Err(error) if is_marked_as_authority(&error) => {}
        outcome => outcome?,
    }
    match verify_server_name(&certificate, name) {
        // Plain `openssl req -x509` writes no names but the subject's.
        Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext {
            presented,
            ..
        })) if presented.is_empty() => Ok(()),
        outcome => outcome,
    }
}

/// What `openssl req -x509` makes. rustls has no variant of its own for it.
pub(super) fn is_marked_as_authority(error: &Error) -> bool {
    matches!(error, Error::InvalidCertificate(CertificateError::Other(why))
        if why.to_string() == "CaUsedAsEndEntity")
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.named.iter().any(|named| named == end_entity) {
            return verify_named(end_entity, name, now).map(|()| ServerCertVerified::assertion());
        }
        self.platform.verify_server_cert(end_entity, intermediates, name, ocsp_response, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.platform.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.platform.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.platform.supported_verify_schemes()
    }
}
