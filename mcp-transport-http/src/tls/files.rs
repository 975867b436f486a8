//! An endpoint's PEM files.

use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mcp_host_core::{Delivery, Endpoint, TransportError};
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::blocking;
use crate::failure::{cause_of, unusable};

const FILE_BYTES: u64 = 16 << 20;

type Certificates = Vec<CertificateDer<'static>>;

/// The files as they are now, so that one that was replaced is read again.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Files {
    ca_file: Option<File>,
    client_cert: Option<File>,
    client_key: Option<File>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct File {
    /// The setting that names it. Messages show this, and not the path.
    setting: &'static str,
    path: PathBuf,
    bytes: u64,
    modified: Option<SystemTime>,
}

impl Files {
    pub(crate) async fn of(endpoint: &Endpoint) -> Result<Self, TransportError> {
        if endpoint.ca_file().is_none() && endpoint.client_cert().is_none() {
            return Ok(Self::default());
        }
        let endpoint = endpoint.clone();
        blocking(move || {
            let find = |setting, path: Option<&Path>| path.map(|it| File::find(setting, it));
            Ok(Self {
                ca_file: find("ca_file", endpoint.ca_file()).transpose()?,
                client_cert: find("client_cert", endpoint.client_cert()).transpose()?,
                client_key: find("client_key", endpoint.client_key()).transpose()?,
            })
        })
        .await
    }

    pub(super) fn authorities(&self) -> Result<Certificates, TransportError> {
        let Some(file) = &self.ca_file else { return Ok(Vec::new()) };
        let found = file.certificates()?;
        match RootCertStore::empty().add_parsable_certificates(found.iter().cloned()) {
            (_, 0) => Ok(found),
            _ => Err(file.fault("holds a damaged certificate")),
        }
    }

    /// The chain to present, and its key.
    pub(super) fn identity(
        &self,
    ) -> Result<Option<(Certificates, PrivateKeyDer<'static>)>, TransportError> {
        let Some(certificate) = &self.client_cert else { return Ok(None) };
        let chain = certificate.certificates()?;
        let file = self.client_key.as_ref().unwrap_or(certificate);
        let key = PrivateKeyDer::from_pem_slice(&file.read()?).map_err(|_| {
            file.fault(
                "holds no unencrypted private key in PEM format, which `client_key` must name",
            )
        })?;
        Ok(Some((chain, key)))
    }
}

impl File {
    fn find(setting: &'static str, path: &Path) -> Result<Self, TransportError> {
        let file = path.metadata().map_err(|why| unreadable(setting, &why))?;
        if !file.is_file() || file.len() > FILE_BYTES {
            return Err(unusable(format!("`{setting}` must be a regular file of at most 16 MiB")));
        }
        Ok(Self {
            setting,
            path: path.to_owned(),
            bytes: file.len(),
            modified: file.modified().ok(),
        })
    }

    fn read(&self) -> Result<Vec<u8>, TransportError> {
        let bytes = std::fs::read(&self.path).map_err(|why| unreadable(self.setting, &why))?;
        Ok(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec())
    }

    fn certificates(&self) -> Result<Certificates, TransportError> {
        match CertificateDer::pem_slice_iter(&self.read()?).collect::<Result<Vec<_>, _>>() {
            Ok(found) if found.is_empty() => Err(self.fault("holds no certificate in PEM format")),
            Ok(found) => Ok(found),
            Err(_) => Err(self.fault("holds a damaged certificate")),
        }
    }

    fn fault(&self, what: &str) -> TransportError {
        unusable(format!("`{}` {what}", self.setting))
    }
}

fn unreadable(setting: &str, error: &io::Error) -> TransportError {
    let message = format!("cannot read `{setting}`: {error}");
    TransportError::new(Delivery::NotSent, cause_of(error), message)
}
