//! `server/discover` and `initialize`.

use std::time::Duration;

use mcp_host::{Caller, ProtocolVersion};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::request::{Initialize, supported_versions};
use super::{Dispatcher, Failure, Request, results};

/// How long a handshake waits to pass on the instructions of a server that is served alone.
const INSTRUCTIONS_TIME: Duration = Duration::from_millis(300);

impl Dispatcher {
    pub(super) async fn discover(&self, caller: &Caller) -> String {
        let mut result = self.introduction(caller).await;
        result["supportedVersions"] = supported_versions().into();
        results::own_cacheable(result.to_string())
    }

    pub(super) async fn initialize(
        &self,
        request: &Request,
        caller: &Caller,
    ) -> Result<String, Failure> {
        let requested = request.params::<Initialize>()?.protocol_version.parse().ok();
        let requested = requested.filter(|version: &ProtocolVersion| !version.is_modern());
        let mut result = self.introduction(caller).await;
        result["protocolVersion"] =
            requested.unwrap_or(ProtocolVersion::V2025_11_25).as_str().into();
        result["serverInfo"] = results::SERVER_INFO.parse().unwrap_or_default();
        Ok(result.to_string())
    }

    /// Everything is declared, since servers may come, go or be slow to start.
    async fn introduction(&self, caller: &Caller) -> Value {
        let mut result = json!({"capabilities": {
            "tools": {"listChanged": true},
            "prompts": {"listChanged": true},
            "resources": {"listChanged": true, "subscribe": true},
            "completions": {},
            "logging": {},
        }});
        if let Ok(Some(server)) = self.sole_server(caller)
            && let Ok(Ok(info)) = timeout(INSTRUCTIONS_TIME, server.connect()).await
            && let Some(instructions) = info.instructions()
        {
            result["instructions"] = instructions.into();
        }
        result
    }
}
