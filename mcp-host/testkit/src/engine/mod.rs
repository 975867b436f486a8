//! The protocol, whatever carries it: a [`Received`] goes in, and a series of [`Out`] comes out.

mod admission;
mod call;
mod conformance;
mod faults;
mod methods;
mod sessions;
mod tasks;
mod tools;

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use tokio::sync::{Notify, mpsc};

use self::admission::Era;
use self::call::{Answer, Call};
pub(crate) use self::sessions::Session;
use self::sessions::Subscription;
use crate::{Action, Event, Received, Record, Script, lock};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Transport {
    #[default]
    Stdio,
    Streamable,
    Sse,
}

pub(crate) enum Recorder {
    Nowhere,
    Memory(Arc<Mutex<Record>>),
    File(File),
}

impl Recorder {
    pub(crate) fn push(&self, event: Event) {
        match self {
            Self::Nowhere => {}
            Self::Memory(record) => lock(record).events.push(event),
            // One write a line, so that children that share the file do not interleave.
            Self::File(file) => drop({ file }.write_all(format!("{}\n", json!(event)).as_bytes())),
        }
    }
}

/// What a transport is told to do.
pub(crate) enum Out {
    /// The message was taken. Carries the id of a session that it opened.
    Accepted {
        new_session: Option<String>,
        streams_early: bool,
    },
    /// Starts the event stream.
    Open,
    Message(String),
    Reply {
        status: u16,
        text: String,
    },
    Text(String),
    Bytes(Vec<u8>),
    Http {
        status: u16,
        headers: Vec<(String, String)>,
        body: String,
    },
    Cut {
        retry_ms: u64,
    },
    Endless,
    Drop,
    Exit(i32),
}

#[derive(Clone)]
pub(crate) struct Sink(mpsc::UnboundedSender<Out>);
pub(crate) type Outs = mpsc::UnboundedReceiver<Out>;

impl Sink {
    pub(crate) fn new() -> (Self, Outs) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    /// Returns whether the client is still there.
    pub(crate) fn send(&self, out: Out) -> bool {
        self.0.send(out).is_ok()
    }

    fn notify(&self, method: &str, params: Value) -> bool {
        self.send(Out::Message(notification(method, params)))
    }

    fn status(&self, status: u16) {
        self.send(Out::Http { status, headers: Vec::new(), body: String::new() });
    }

    fn result(&self, id: &Value, result: &str) {
        let text = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#);
        self.send(Out::Reply { status: 200, text });
    }

    fn error(&self, id: &Value, status: u16, error: &Value) {
        let text = json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string();
        self.send(Out::Reply { status, text });
    }
}

fn notification(method: &str, params: Value) -> String {
    let mut message = json!({"jsonrpc": "2.0", "method": method});
    if !params.is_null() {
        message["params"] = params;
    }
    message.to_string()
}

pub(crate) struct Engine {
    script: Mutex<Script>,
    pub(crate) transport: Transport,
    recorder: Recorder,
    /// Which start of a child this is; `None` in a test's own process.
    start: Option<usize>,
    counter: AtomicU64,
    sessions: Mutex<HashMap<String, Arc<Session>>>,
    subscriptions: Mutex<Vec<Subscription>>,
    tasks: Mutex<HashMap<String, tasks::Task>>,
    /// The rest of each stream that was cut, by the id of its last event.
    pub(crate) cut_streams: Mutex<HashMap<String, Outs>>,
    pub(crate) crashed: Notify,
}

impl Engine {
    pub(crate) fn new(
        script: Script,
        transport: Transport,
        recorder: Recorder,
        start: Option<usize>,
    ) -> Self {
        Self {
            script: Mutex::new(script),
            transport,
            recorder,
            start,
            counter: AtomicU64::new(1),
            sessions: Mutex::default(),
            subscriptions: Mutex::default(),
            tasks: Mutex::default(),
            cut_streams: Mutex::default(),
            crashed: Notify::new(),
        }
    }

    pub(crate) fn script(&self) -> MutexGuard<'_, Script> {
        lock(&self.script)
    }

    pub(crate) fn record(&self, event: Event) {
        self.recorder.push(event);
    }

    pub(crate) fn next_number(&self) -> u64 {
        self.counter.fetch_add(1, Ordering::Relaxed)
    }

    /// Records a message and starts on it. Its answer ends when the last copy of `sink` is gone.
    pub(crate) fn receive(self: &Arc<Self>, received: Received, sink: Sink) {
        self.record(Event::Received(received.clone()));
        let actions = self.actions_for(Some(&received));
        let by_notice = received.is_request() && !self.is_cancelled_by_closing(&received);
        let session = self.session_of(&received).filter(|_| by_notice);
        let cancellation = session.as_ref().map(|session| session.begin(&received));
        let engine = self.clone();
        tokio::spawn(async move {
            let cancelled = async {
                engine.cancellation(&received, &sink, cancellation.as_deref()).await;
                engine.record(Event::Cancelled(received.clone()));
                if engine.script().ignore_cancellation {
                    std::future::pending::<()>().await;
                }
            };
            tokio::select! {
                biased;
                () = engine.respond(&received, actions, &sink) => {}
                () = cancelled => {}
            }
            if let Some(session) = session {
                session.end(&received);
            }
        });
    }

    fn is_cancelled_by_closing(&self, received: &Received) -> bool {
        self.transport == Transport::Streamable && admission::claims_modern(received)
    }

    /// Ends when the client cancels the request in the way that its revision prescribes.
    async fn cancellation(&self, received: &Received, sink: &Sink, notice: Option<&Notify>) {
        match notice {
            Some(notice) => notice.notified().await,
            None if self.is_cancelled_by_closing(received) => sink.0.closed().await,
            None => std::future::pending().await,
        }
    }

    async fn respond(&self, received: &Received, actions: Vec<Action>, sink: &Sink) {
        if self.perform(actions, received, sink).await.is_continue() {
            self.answer(received, sink).await;
        }
    }

    /// What a faultless server does.
    async fn answer(&self, received: &Received, sink: &Sink) {
        if received.header("origin").is_some_and(|origin| !admission::is_local(origin)) {
            return sink.status(403);
        }
        match received.http_method.as_deref() {
            None | Some("POST") => {}
            Some("GET") => return self.open_stream(received, sink).await,
            Some("DELETE") => return self.delete_session(received, sink),
            Some(_) => return sink.status(405),
        }
        let era = match self.admit(received) {
            Ok(era) => era,
            Err(refusal) => return self.refuse(received, refusal, sink),
        };
        let opens = received.method() == Some("initialize");
        let session = era.session();
        sink.send(Out::Accepted {
            new_session: session.filter(|_| opens).and_then(|session| session.id.clone()),
            // A modern reply's status depends on its outcome, so its stream cannot open before.
            streams_early: matches!(era, Era::Legacy(_)),
        });
        if received.is_request() {
            let call = Call { engine: self, received, era, sink };
            let answer: Answer = methods::dispatch(&call).await;
            call.reply(answer);
        } else if let Some(session) = self.session_of(received) {
            session.take_note(received);
        }
    }
}
