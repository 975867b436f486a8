//! The user's side: a browser, and a machine with a token directory.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mcp_host_core::{AuthError, Authorizer, Credentials, Endpoint, Grant, Grantee, Secret};
use mcp_transport_http::HttpConnector;
use mcp_transport_oauth::{FileStore, LoginAnswer, LoginPrompt, OAuth, OAuthBuilder};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mock::{CLIENT_SECRET, Mock, unauthorized};

pub(crate) async fn get(url: &str) -> http::Response<Vec<u8>> {
    let request = http::Request::get(url).body(Vec::new()).unwrap();
    HttpConnector::new().exchange(request, &Endpoint::http(url), 1 << 20).await.unwrap()
}

/// Consents, and gives the address that the browser is sent back to.
pub(crate) async fn consent(prompt: &LoginPrompt) -> String {
    consent_at(prompt.address()).await
}

pub(crate) async fn consent_at(address: &Secret) -> String {
    get(address.expose()).await.headers()["location"].to_str().unwrap().to_owned()
}

pub(crate) async fn browse(prompt: LoginPrompt) -> Result<LoginAnswer, AuthError> {
    get(&consent(&prompt).await).await;
    Ok(LoginAnswer::wait())
}

pub(crate) async fn paste(prompt: LoginPrompt) -> Result<LoginAnswer, AuthError> {
    Ok(LoginAnswer::pasted(consent(&prompt).await))
}

pub(crate) async fn token(credentials: &Arc<dyn Credentials>) -> String {
    credentials.token().await.unwrap().expect("a token").expose().to_owned()
}

/// The server answers the current token with 401.
pub(crate) async fn reject(credentials: &Arc<dyn Credentials>) -> Result<(), AuthError> {
    credentials.recover(&unauthorized(), credentials.token().await?.as_ref()).await
}

pub(crate) async fn until(condition: impl Fn() -> bool) {
    let met = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), met).await.expect("the condition never held");
}

#[track_caller]
pub(crate) fn assert_says<T: std::fmt::Debug>(outcome: Result<T, AuthError>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "`{words}` is not in: {message}");
}

pub(crate) fn with_client(mut grantee: Grantee, grant: Grant) -> Grantee {
    grantee.settings.client_id = Some("configured".into());
    grantee.settings.client_secret = Some(CLIENT_SECRET.into());
    grantee.settings.grant = grant;
    grantee
}

pub(crate) fn as_user(mut grantee: Grantee, user: &str) -> Grantee {
    grantee.user_id = Some(user.to_owned());
    grantee
}

/// Each set of credentials that it gives shares nothing but the files, like a new process.
pub(crate) struct Machine(TempDir);

impl Machine {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) async fn logged_in(mock: &Mock) -> Self {
        let machine = Self::new();
        machine.attended(mock.grantee()).login(None).await.unwrap();
        machine
    }

    pub(crate) fn directory(&self) -> PathBuf {
        self.0.path().join("tokens")
    }

    pub(crate) fn oauth(&self) -> OAuthBuilder {
        OAuth::builder().store(FileStore::new(self.directory()))
    }

    pub(crate) fn attended(&self, grantee: Grantee) -> Arc<dyn Credentials> {
        let oauth = self.oauth().on_login(browse).on_new_issuer(async |_| true);
        oauth.build().credentials(grantee)
    }

    pub(crate) fn unattended(&self, grantee: Grantee) -> Arc<dyn Credentials> {
        self.oauth().build().credentials(grantee)
    }

    pub(crate) fn files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.directory()).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    pub(crate) fn record(&self) -> PathBuf {
        let is_login = |name: &str| name.ends_with(".json") && !name.ends_with("-challenge.json");
        self.files().into_iter().find(|file| is_login(file.to_str().unwrap())).unwrap()
    }

    pub(crate) fn read_record(&self) -> Value {
        serde_json::from_slice(&fs::read(self.record()).unwrap()).unwrap()
    }

    pub(crate) fn edit_record(&self, edit: impl FnOnce(&mut Value)) {
        let mut record = self.read_record();
        edit(&mut record);
        fs::write(self.record(), record.to_string()).unwrap();
    }

    /// As if the token's time had passed.
    pub(crate) fn expire(&self) {
        self.edit_record(|it| {
            it["tokens"]["expiry"] = json!({"renew_at_ms": 1, "expires_at_ms": 2})
        });
    }
}

/// Logs in on a new machine.
pub(crate) async fn log_in(grantee: Grantee) -> Result<(), AuthError> {
    Machine::new().attended(grantee).login(None).await
}
