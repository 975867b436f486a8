//! Verifies signatures by P-521 keys, which private authorities use and ring lacks.

use std::sync::OnceLock;

use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{Signature, VerifyingKey};
use rustls::SignatureScheme;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id,
};
use sha2::{Digest, Sha256, Sha384, Sha512};

type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

const IN_CERTIFICATES: Algorithms = &[&P521::Sha256, &P521::Sha384, &P521::Sha512];
const IN_HANDSHAKES: Algorithms = &[&P521::Sha512];

/// ring's algorithms and these. rustls wants static lists, so they are made once.
pub(super) fn added_to(ring: WebPkiSupportedAlgorithms) -> WebPkiSupportedAlgorithms {
    static ALL: OnceLock<WebPkiSupportedAlgorithms> = OnceLock::new();
    *ALL.get_or_init(|| {
        let scheme = (SignatureScheme::ECDSA_NISTP521_SHA512, IN_HANDSHAKES);
        WebPkiSupportedAlgorithms {
            all: [ring.all, IN_CERTIFICATES].concat().leak(),
            mapping: [ring.mapping, &[scheme]].concat().leak(),
        }
    })
}

#[derive(Debug)]
enum P521 {
    Sha256,
    Sha384,
    Sha512,
}

impl SignatureVerificationAlgorithm for P521 {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        let digest = match self {
            Self::Sha256 => Sha256::digest(message).to_vec(),
            Self::Sha384 => Sha384::digest(message).to_vec(),
            Self::Sha512 => Sha512::digest(message).to_vec(),
        };
        // The crate refuses a digest as short as SHA-256's. Leading zeros leave the number the same.
        let mut padded = [0; 64];
        padded[64 - digest.len()..].copy_from_slice(&digest);
        let key = VerifyingKey::from_sec1_bytes(public_key).map_err(|_| InvalidSignature)?;
        let signature = Signature::from_der(signature).map_err(|_| InvalidSignature)?;
        key.verify_prehash(&padded, &signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self {
            Self::Sha256 => alg_id::ECDSA_SHA256,
            Self::Sha384 => alg_id::ECDSA_SHA384,
            Self::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}
