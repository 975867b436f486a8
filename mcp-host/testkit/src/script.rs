//! What a test server offers, and how it writes it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{LEGACY, MODERN, Rule};

/// Describes a server. Start it with [`stdio`](Self::stdio), [`http`](Self::http) or
/// [`sse`](Self::sse). The default is [`dual`](Self::dual).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Script {
    pub(crate) name: String,
    pub(crate) revisions: Vec<String>,
    pub(crate) capabilities: Value,
    pub(crate) builtin_tools: bool,
    pub(crate) tools: Vec<Tool>,
    pub(crate) page_size: usize,
    pub(crate) ttl_ms: u64,
    pub(crate) cache_scope: String,
    pub(crate) rules: Vec<Rule>,
    pub(crate) framing: Framing,
    pub(crate) sessions: bool,
    pub(crate) endpoint: String,
    pub(crate) ignore_cancellation: bool,
    pub(crate) stubborn: bool,
    pub(crate) launcher: bool,
    pub(crate) conformance: bool,
    pub(crate) tasks: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tool {
    pub(crate) definition: Value,
    pub(crate) only_with_header: Option<(String, String)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Framing {
    pub(crate) line_end: String,
    pub(crate) chunk_bytes: Option<usize>,
    pub(crate) multiline_data: bool,
    pub(crate) sse_replies: bool,
    pub(crate) event_ids: bool,
    pub(crate) json_type: String,
    pub(crate) sse_type: String,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            name: "testkit".into(),
            revisions: [MODERN].into_iter().chain(LEGACY).map(String::from).collect(),
            capabilities: json!({
                "tools": {"listChanged": true},
                "resources": {"listChanged": true, "subscribe": true},
                "prompts": {"listChanged": true},
                "completions": {},
                "logging": {},
            }),
            builtin_tools: true,
            tools: Vec::new(),
            page_size: usize::MAX,
            ttl_ms: 60_000,
            cache_scope: "private".into(),
            rules: Vec::new(),
            framing: Framing {
                line_end: "\n".into(),
                chunk_bytes: None,
                multiline_data: false,
                sse_replies: false,
                event_ids: false,
                json_type: "application/json".into(),
                sse_type: "text/event-stream".into(),
            },
            sessions: true,
            endpoint: "/messages?session={session}".into(),
            ignore_cancellation: false,
            stubborn: false,
            launcher: false,
            conformance: false,
            tasks: false,
        }
    }
}

impl Script {
    /// Speaks all five revisions.
    pub fn dual() -> Self {
        Self::default()
    }

    /// Speaks 2026-07-28 alone.
    pub fn modern() -> Self {
        Self::speaking([MODERN])
    }

    /// Speaks the four revisions that open with `initialize`.
    pub fn legacy() -> Self {
        Self::speaking(LEGACY)
    }

    /// Speaks these revisions, the preferred one first. They need not exist.
    pub fn speaking<'a>(revisions: impl IntoIterator<Item = &'a str>) -> Self {
        Self { revisions: revisions.into_iter().map(String::from).collect(), ..Self::default() }
    }

    /// Sets the name in `serverInfo` and in `echo`'s result. The default is `testkit`.
    pub fn name(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Replaces the capabilities. Methods of one that is absent answer -32601.
    pub fn capabilities(self, capabilities: Value) -> Self {
        Self { capabilities, ..self }
    }

    /// Offers tasks, and the tools that run as one.
    pub fn tasks(self) -> Self {
        Self { tasks: true, ..self }
    }

    /// Adds a rule. Rules apply in order, until one of their actions ends the exchange.
    pub fn rule(mut self, rule: Rule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Removes every rule.
    pub fn without_rules(self) -> Self {
        Self { rules: Vec::new(), ..self }
    }

    /// Adds a tool, given by name or as a whole definition, which may be malformed.
    /// It behaves as the built-in tool of that name, or else as `echo`.
    pub fn tool(mut self, tool: impl Into<Value>) -> Self {
        self.tools.push(Tool { definition: definition(tool.into()), only_with_header: None });
        self
    }

    /// Adds a tool that exists only for requests with this header value.
    pub fn tool_for(mut self, header: &str, value: &str, tool: impl Into<Value>) -> Self {
        let only_with_header = Some((header.into(), value.into()));
        self.tools.push(Tool { definition: definition(tool.into()), only_with_header });
        self
    }

    /// Offers these tools (see [`tool`](Self::tool)) and no others.
    pub fn only_tools<T: Into<Value>>(self, tools: impl IntoIterator<Item = T>) -> Self {
        tools.into_iter().fold(Self { builtin_tools: false, tools: Vec::new(), ..self }, Self::tool)
    }

    /// Splits every list into pages of this many items.
    pub fn page_size(self, page_size: usize) -> Self {
        Self { page_size, ..self }
    }

    /// Sets the `ttlMs` of modern results. The default is 60,000.
    pub fn ttl_ms(self, ttl_ms: u64) -> Self {
        Self { ttl_ms, ..self }
    }

    /// Sets the `cacheScope` of modern results. The default is `private`.
    pub fn cache_scope(self, scope: &str) -> Self {
        Self { cache_scope: scope.into(), ..self }
    }

    /// Ends stdout lines and SSE lines with this text.
    pub fn line_end(mut self, line_end: &str) -> Self {
        self.framing.line_end = line_end.into();
        self
    }

    /// Writes stdout and event streams in pieces of this size, each flushed on its own.
    pub fn chunk_bytes(mut self, size: usize) -> Self {
        self.framing.chunk_bytes = Some(size);
        self
    }

    /// Spreads each SSE message over several `data:` lines.
    pub fn multiline_data(mut self) -> Self {
        self.framing.multiline_data = true;
        self
    }

    /// Answers every POST with an event stream, not only those with several messages.
    pub fn sse_replies(mut self) -> Self {
        self.framing.sse_replies = true;
        self
    }

    /// Opens each Streamable HTTP stream with an empty priming event, and gives events ids.
    pub fn event_ids(mut self) -> Self {
        self.framing.event_ids = true;
        self
    }

    /// Sets the `Content-Type` of JSON replies and of event streams.
    pub fn content_types(mut self, json: &str, sse: &str) -> Self {
        self.framing.json_type = json.into();
        self.framing.sse_type = sse.into();
        self
    }

    /// Gives legacy Streamable HTTP clients no session id, and answers GET with 405.
    pub fn sessionless(self) -> Self {
        Self { sessions: false, ..self }
    }

    /// Sets the HTTP+SSE `endpoint` event. `{origin}` and `{session}` are filled in, and a POST
    /// finds its session by the latter.
    pub fn endpoint(self, endpoint: &str) -> Self {
        Self { endpoint: endpoint.into(), ..self }
    }

    /// Carries on with a cancelled request, so that its reply comes late.
    pub fn ignore_cancellation(self) -> Self {
        Self { ignore_cancellation: true, ..self }
    }

    /// Makes a child outlive the end of its input and SIGTERM.
    pub fn stubborn(self) -> Self {
        Self { stubborn: true, ..self }
    }

    /// Makes the command a launcher that runs the server as its own child. Both record a start.
    pub fn launcher(self) -> Self {
        Self { launcher: true, ..self }
    }

    pub(crate) fn supports(&self, revision: &str) -> bool {
        self.revisions.iter().any(|known| known == revision)
    }

    pub(crate) fn has_modern(&self) -> bool {
        self.revisions.iter().any(|revision| revision.as_str() >= MODERN)
    }

    pub(crate) fn preferred_legacy(&self) -> Option<&str> {
        self.revisions.iter().map(String::as_str).find(|revision| *revision < MODERN)
    }
}

fn definition(tool: Value) -> Value {
    match tool {
        Value::String(name) => json!({"name": name, "inputSchema": {"type": "object"}}),
        whole => whole,
    }
}
