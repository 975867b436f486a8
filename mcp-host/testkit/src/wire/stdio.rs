//! Lines on stdin and stdout.

use std::io::{self, BufRead, Write};
use std::sync::Arc;
use std::{process, thread};

use super::{BETWEEN_PIECES, ENDLESS_FILLER, ENDLESS_START};
use crate::engine::{Engine, Out, Outs, Sink};
use crate::script::Framing;
use crate::{Event, Received};

/// Serves until the process exits.
pub(crate) async fn serve(engine: Arc<Engine>) {
    let (sink, outs) = Sink::new();
    let framing = engine.script().framing.clone();
    thread::spawn(move || write_all(outs, &framing));
    engine.attach_stdout(&sink);
    if engine.perform(engine.actions_for(None), &Received::default(), &sink).await.is_continue() {
        let runtime = tokio::runtime::Handle::current();
        thread::spawn(move || {
            let _context = runtime.enter();
            read_all(&engine, &sink);
        });
    }
    std::future::pending().await
}

fn read_all(engine: &Arc<Engine>, sink: &Sink) {
    let (mut stdin, mut line) = (io::stdin().lock(), Vec::new());
    while stdin.read_until(b'\n', &mut line).is_ok_and(|count| count > 0) {
        let received = Received {
            pid: process::id(),
            raw: String::from_utf8_lossy(&line).into_owned(),
            message: serde_json::from_slice(&line).unwrap_or_default(),
            ..Received::default()
        };
        engine.receive(received, sink.clone());
        line.clear();
    }
    engine.record(Event::InputClosed(process::id()));
    if !engine.script().stubborn {
        // As a task, so that it queues behind the replies that are ready.
        let sink = sink.clone();
        tokio::spawn(async move { sink.send(Out::Exit(0)) });
    }
}

fn write_all(mut outs: Outs, framing: &Framing) {
    while let Some(out) = outs.blocking_recv() {
        // A closed stdout is no reason to exit: the end of stdin decides that.
        let _ = match out {
            Out::Message(text) | Out::Reply { text, .. } => {
                write((text + &framing.line_end).as_bytes(), framing)
            }
            Out::Text(text) => write(text.as_bytes(), framing),
            Out::Bytes(bytes) => write(&bytes, framing),
            Out::Endless => write_endless(framing),
            Out::Drop => process::exit(0),
            Out::Exit(code) => process::exit(code),
            Out::Accepted { .. } | Out::Open | Out::Http { .. } | Out::Cut { .. } => Ok(()),
        };
    }
}

fn write_endless(framing: &Framing) -> io::Result<()> {
    write(ENDLESS_START.as_bytes(), framing)?;
    loop {
        write(&ENDLESS_FILLER, framing)?;
    }
}

fn write(bytes: &[u8], framing: &Framing) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    for piece in bytes.chunks(framing.chunk_bytes.unwrap_or(usize::MAX)) {
        stdout.write_all(piece)?;
        stdout.flush()?;
        if framing.chunk_bytes.is_some() {
            thread::sleep(BETWEEN_PIECES);
        }
    }
    Ok(())
}
