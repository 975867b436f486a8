//! Metrics of tool calls by agent, server, tool and outcome, for the admin listener.

use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashSet;
use mcp_host::{BoxFuture, Error, Interceptor, Invocation, Outcome};
use parking_lot::RwLock;
use prometheus_client::encoding::{EncodeLabelSet, LabelSetEncoder};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use smol_str::SmolStr;

const BUCKET_SECONDS: [f64; 13] =
    [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 60.0, 300.0];
const OTHER: SmolStr = SmolStr::new_static("other");
/// Past any of these bounds, a further tool is counted as `other`.
const TOOL_NAMES: usize = 1_000;
const TARGETS: usize = 10_000;
const NAME_BYTES: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Target {
    agent: SmolStr,
    server: SmolStr,
    tool: SmolStr,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Labels(Target, &'static str);

impl EncodeLabelSet for Labels {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        let Self(Target { agent, server, tool }, outcome) = self;
        let (agent, server, tool) = (agent.as_str(), server.as_str(), tool.as_str());
        [("agent", agent), ("server", server), ("tool", tool), ("outcome", *outcome)]
            .encode(encoder)
    }
}

/// The tools that have series of their own. A client can't add a name that no server lists.
#[derive(Default)]
struct Labelled {
    targets: HashSet<Target>,
    names: HashSet<SmolStr>,
}

impl Labelled {
    fn admit(&mut self, target: &Target) -> bool {
        let has_room = target.tool.len() <= NAME_BYTES
            && self.targets.len() < TARGETS
            && (self.names.len() < TOOL_NAMES || self.names.contains(&target.tool));
        if has_room {
            self.names.insert(target.tool.clone());
            self.targets.insert(target.clone());
        }
        has_room
    }
}

/// It must come before the interceptors that refuse calls, to count those. Clones share the counts.
#[derive(Clone)]
pub(crate) struct CallMetrics {
    calls: Family<Labels, Counter>,
    durations: Family<Labels, Histogram>,
    labelled: Arc<RwLock<Labelled>>,
}

impl CallMetrics {
    pub(crate) fn new() -> Self {
        let durations = Family::<_, _>::new_with_constructor(|| Histogram::new(BUCKET_SECONDS));
        Self { calls: Family::default(), durations, labelled: Arc::default() }
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register("calls", "Tool calls that have ended", self.calls.clone());
        registry.register("call_duration_seconds", "Time of a tool call", self.durations.clone());
    }

    async fn count(&self, invocation: Invocation<'_>) -> Result<Outcome, Error> {
        let target = Target {
            agent: invocation.identity().agent_id().unwrap_or_default().into(),
            server: invocation.server_id().into(),
            tool: invocation.name().unwrap_or_default().into(),
        };
        let is_labelled = self.labelled.read().targets.contains(&target);
        let mut call = Call {
            metrics: self,
            target,
            is_labelled,
            is_listed: is_labelled || invocation.is_listed(),
            started: Instant::now(),
            outcome: Some(Outcome::CANCELLED),
        };
        let ended = invocation.proceed().await;
        // The host sends no call to a tool that is not listed.
        call.is_listed |= ended.as_ref().err().is_none_or(Error::may_have_run);
        call.outcome = match &ended {
            Err(error) if error.is_replaced() => None,
            ended => Some(Outcome::name(ended)),
        };
        ended
    }
}

impl Interceptor for CallMetrics {
    fn intercept<'a>(
        &'a self,
        invocation: Invocation<'a>,
    ) -> BoxFuture<'a, Result<Outcome, Error>> {
        match invocation.method() {
            "tools/call" => Box::pin(self.count(invocation)),
            _ => invocation.proceed(),
        }
    }
}

/// Counts a call when it ends, also if it is dropped.
struct Call<'a> {
    metrics: &'a CallMetrics,
    target: Target,
    is_labelled: bool,
    is_listed: bool,
    started: Instant,
    /// `None` if the call starts again, and is counted then.
    outcome: Option<&'static str>,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let Some(outcome) = self.outcome else { return };
        let CallMetrics { calls, durations, labelled } = self.metrics;
        let mut target = self.target.clone();
        if !(self.is_labelled || (self.is_listed && labelled.write().admit(&target))) {
            target.tool = OTHER;
        }
        let labels = Labels(target, outcome);
        calls.get_or_create(&labels).inc();
        durations.get_or_create(&labels).observe(self.started.elapsed().as_secs_f64());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(agent: usize, tool: usize) -> Target {
        let (agent, tool) = (agent.to_string().into(), tool.to_string().into());
        Target { agent, server: "s".into(), tool }
    }

    #[test]
    fn names_and_their_combinations_are_bounded() {
        let mut labelled = Labelled::default();
        assert!(!labelled.admit(&Target { tool: "x".repeat(129).into(), ..target(0, 0) }));
        assert_eq!((0..2_000).filter(|&tool| labelled.admit(&target(0, tool))).count(), 1_000);
        assert_eq!((1..20_000).filter(|&agent| labelled.admit(&target(agent, 0))).count(), 9_000);
    }
}
