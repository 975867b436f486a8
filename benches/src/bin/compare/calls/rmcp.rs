use anyhow::{Result, ensure};
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};

use super::client::{Client, Recipient, arguments};
use super::{Job, Tool};
use crate::protocol::{Era, text_of};
use crate::server::Script;

pub(super) struct Rmcp {
    service: RunningService<RoleClient, ()>,
    tool: Tool,
    recipient: Recipient,
}

impl Rmcp {
    pub(super) async fn connect(job: &Job) -> Result<Self> {
        let lifecycle = match job.era {
            Era::Modern => ClientLifecycleMode::Discover {
                preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            },
            Era::Legacy => ClientLifecycleMode::Initialize,
        };
        let service = if let Some(url) = &job.url {
            // By default rmcp pools no connections, and keeps 16 requests in flight.
            let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                .max_concurrent_requests(job.in_flight);
            config.channel_buffer_capacity = job.in_flight;
            let transport =
                StreamableHttpClientTransport::with_client(super::bare::pool()?, config);
            ().serve_with_lifecycle(transport, lifecycle).await?
        } else {
            let command = tokio::process::Command::from(Script::new(job.era).command()?);
            ().serve_with_lifecycle(TokioChildProcess::new(command)?, lifecycle).await?
        };
        Ok(Self { service, tool: job.tool, recipient: Recipient::default() })
    }
}

impl Client for Rmcp {
    async fn call(&self, id: u64) -> Result<()> {
        let params = CallToolRequestParams::new(self.tool.name());
        if self.tool == Tool::Large {
            return self.recipient.take(&self.service.peer().call_tool(params).await?);
        }
        let text = text_of(id);
        let result = self.service.peer().call_tool(params.with_arguments(arguments(&text))).await?;
        let echoed = result.content.first().and_then(|block| block.as_text());
        let is_right = result.is_error != Some(true) && echoed.is_some_and(|e| e.text == text);
        ensure!(is_right, "call {id} got {result:?}");
        Ok(())
    }
}
