//! TLS settings, and what a failed handshake means.

mod files;
mod p521;
mod verifier;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use mcp_host_core::TransportError;
use rustls::crypto::CryptoProvider;
use rustls::{AlertDescription, CertificateError, ClientConfig, Error, RootCertStore};

pub(crate) use self::files::Files;
use self::verifier::Verifier;
use crate::failure::unusable;
use crate::lock;

const CONFIGS: usize = 64;

/// The configs built so far, oldest first. Each holds its own copy of the system's roots.
#[derive(Default)]
pub(crate) struct Configs(Arc<Mutex<VecDeque<(Settings, ClientConfig)>>>);

#[derive(PartialEq)]
struct Settings {
    files: Files,
    /// Plain HTTP neither needs the system's roots nor waits for them to load.
    needs_roots: bool,
}

impl Configs {
    pub(crate) async fn get(
        &self,
        files: &Files,
        needs_roots: bool,
    ) -> Result<ClientConfig, TransportError> {
        let (configs, settings) =
            (Arc::clone(&self.0), Settings { files: files.clone(), needs_roots });
        blocking(move || {
            // Held while building, so that many first connections load the roots once.
            let mut configs = lock(&configs);
            if let Some((_, config)) = configs.iter().find(|(known, _)| *known == settings) {
                return Ok(config.clone());
            }
            let config = build(&settings)?;
            if configs.len() == CONFIGS {
                configs.pop_front();
            }
            configs.push_back((settings, config.clone()));
            Ok(config)
        })
        .await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, TransportError> + Send + 'static,
) -> Result<T, TransportError> {
    tokio::task::spawn_blocking(work).await.map_err(|_| unusable("the runtime is shutting down"))?
}

fn build(Settings { files, needs_roots }: &Settings) -> Result<ClientConfig, TransportError> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds far faster")]
    let ring = rustls::crypto::ring::default_provider();
    let signature_verification_algorithms = p521::added_to(ring.signature_verification_algorithms);
    let provider = Arc::new(CryptoProvider { signature_verification_algorithms, ..ring });
    let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
        .with_safe_default_protocol_versions()
        .map_err(|why| unusable(format!("cannot set up TLS: {why}")))?;
    let authorities = files.authorities()?;
    let builder = if *needs_roots {
        let verifier = Arc::new(Verifier::new(authorities, provider)?);
        builder.dangerous().with_custom_certificate_verifier(verifier)
    } else {
        builder.with_root_certificates(RootCertStore::empty())
    };
    let mut config = match files.identity()? {
        None => builder.with_no_client_auth(),
        Some((chain, key)) => builder.with_client_auth_cert(chain, key).map_err(|why| {
            unusable(match why {
                Error::InconsistentKeys(_) => "`client_key` is not the key of `client_cert`",
                Error::InvalidCertificate(_) => {
                    "`client_cert` is damaged, or is not X.509 version 3"
                }
                _ => "`client_key` must be an RSA, P-256, P-384 or Ed25519 key",
            })
        })?,
    };
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// Whether the server ended the handshake over our certificate, or the lack of one.
pub(crate) fn refuses_client(error: &Error) -> bool {
    use AlertDescription as Alert;
    matches!(
        error,
        Error::AlertReceived(
            Alert::CertificateRequired
                | Alert::BadCertificate
                | Alert::CertificateExpired
                | Alert::CertificateRevoked
                | Alert::CertificateUnknown
                | Alert::UnsupportedCertificate
                | Alert::UnknownCA
        )
    )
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
        _ if verifier::is_marked_as_authority(error) => {
            "the server's certificate is untrusted, as it is marked as an authority's; name that \
             very certificate in `ca_file`, or issue it with `CA:FALSE`"
        }
        _ if refuses_client(error) => {
            "the server wants a client certificate that it trusts; set `client_cert` and `client_key`"
        }
        Error::InvalidCertificate(_) => "the server's certificate is untrusted",
        Error::InvalidMessage(_) => "the server does not speak TLS; the URL may need http://",
        _ => "the TLS handshake failed",
    }
}
