//! Carries out a script's rules.

use std::io::Write;
use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use serde_json::json;

use super::{Engine, Out, Sink, Transport, methods};
use crate::{Action, Received};

impl Engine {
    /// The actions for a message, or with `None` for the start of the process.
    pub(crate) fn actions_for(&self, received: Option<&Received>) -> Vec<Action> {
        let mut actions = Vec::new();
        for rule in &mut self.script().rules {
            if rule.strikes(received, self.start.unwrap_or(1)) {
                actions.extend_from_slice(&rule.actions);
            }
        }
        actions
    }

    /// Breaks if an action has ended the exchange.
    pub(crate) async fn perform(
        &self,
        actions: Vec<Action>,
        received: &Received,
        sink: &Sink,
    ) -> ControlFlow<()> {
        for action in actions {
            match action {
                Action::Delay(ms) => tokio::time::sleep(Duration::from_millis(ms)).await,
                Action::WaitForFile(file) => {
                    while !file.exists() {
                        tokio::time::sleep(Duration::from_millis(5)).await;
                    }
                }
                Action::Stderr(line) => drop(writeln!(std::io::stderr(), "{line}")),
                Action::Text(text) => _ = sink.send(Out::Text(text)),
                Action::Send(message) => _ = sink.send(Out::Message(message.to_string())),
                Action::ForgetSessions => self.forget_sessions(),
                Action::Run => self.answer(received, &Sink::new().0).await,
                Action::Cut { retry_ms } => _ = sink.send(Out::Cut { retry_ms }),
                Action::Http { .. } if self.transport == Transport::Stdio => {}
                Action::Hang => {
                    if self.transport == Transport::Sse && received.method().is_some() {
                        sink.send(Out::Accepted { new_session: None, streams_early: false });
                    }
                    std::future::pending::<()>().await;
                }
                last => {
                    self.end_with(last, received, sink);
                    return Break(());
                }
            }
        }
        Continue(())
    }

    fn end_with(&self, action: Action, received: &Received, sink: &Sink) {
        let id = received.id();
        let out = match action {
            Action::Exit(code) => return self.exit(code, sink),
            Action::Error(error) => return sink.error(id, 200, &error),
            Action::Result(result) => return sink.result(id, &result),
            Action::EndlessPages => {
                let key = methods::list_key(received.method().unwrap_or_default());
                let name = format!("page-{}", self.next_number());
                let item = json!({"name": name, "uri": name, "inputSchema": {"type": "object"}});
                return sink.result(id, &json!({key: [item], "nextCursor": name}).to_string());
            }
            Action::Http { status, headers, body } => {
                Out::Http { status, headers, body: body.replace("{id}", &id.to_string()) }
            }
            Action::Bytes(bytes) => Out::Bytes(bytes),
            Action::Garbage => {
                Out::Reply { status: 200, text: format!(r#"{{"jsonrpc":"2.0","id":{id},"resu"#) }
            }
            Action::Endless => Out::Endless,
            _ => Out::Drop,
        };
        sink.send(out);
    }

    pub(super) fn exit(&self, code: i32, sink: &Sink) {
        if self.start.is_some() {
            sink.send(Out::Exit(code));
        } else {
            sink.send(Out::Drop);
            self.crashed.notify_waiters();
            self.forget_sessions();
        }
    }
}
