//! Connections of both HTTP transports.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::tcp::OwnedReadHalf;
use tokio::net::{TcpListener, TcpStream};

use super::request;
use super::response::{Response, Then, wants_close};
use crate::engine::{Engine, Out, Outs, Sink, Transport};
use crate::{Event, Received};

pub(crate) async fn serve(engine: Arc<Engine>, listener: std::net::TcpListener) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    for number in 1.. {
        let Ok((socket, _)) = listener.accept().await else {
            // Out of descriptors, most likely: some tests aim at that.
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            continue;
        };
        let engine = engine.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = engine.crashed.notified() => {}
                () = converse(&engine, socket, number) => {}
            }
        });
    }
    Ok(())
}

async fn converse(engine: &Arc<Engine>, socket: TcpStream, connection: u64) {
    let _ = socket.set_nodelay(true);
    let (reader, mut writer) = socket.into_split();
    let mut reader = BufReader::new(reader);
    while let Ok(received) = request::read(&mut reader).await {
        let received = Received { connection, session: session(engine, &received), ..received };
        let outs = begin(engine, &received);
        let then = tokio::select! {
            biased;
            then = Response::new(engine, &received, &mut writer).write(outs) => then.ok(),
            () = hang_up(&mut reader) => None,
        };
        match then {
            Some(Then::Reuse) if !wants_close(&received) => {}
            Some(_) => return,
            None => return engine.record(Event::Disconnected(received)),
        }
    }
}

fn session(engine: &Engine, received: &Received) -> Option<String> {
    if engine.transport == Transport::Streamable {
        return received.header("mcp-session-id").map(String::from);
    }
    let mut words = received.query.split(['&', '=']).chain(received.path.split('/'));
    words.find(|word| word.starts_with("session-")).map(String::from)
}

/// Hands a request to the engine, and returns what belongs in its own response.
fn begin(engine: &Arc<Engine>, received: &Received) -> Outs {
    let (sink, outs) = Sink::new();
    let is_sse_post =
        engine.transport == Transport::Sse && received.http_method.as_deref() == Some("POST");
    if is_sse_post {
        let stream = engine.session_of(received).and_then(|session| session.stream());
        let (both, mixed) = Sink::new();
        engine.receive(received.clone(), both);
        tokio::spawn(divide(mixed, sink, stream));
    } else {
        engine.receive(received.clone(), sink);
    }
    outs
}

/// On HTTP+SSE, a status goes to the POST and messages go to the session's stream.
async fn divide(mut outs: Outs, post: Sink, stream: Option<Sink>) {
    let mut post = Some(post);
    while let Some(out) = outs.recv().await {
        match (out, post.take(), &stream) {
            (Out::Accepted { .. }, ..) => {}
            (Out::Drop, post, stream) => {
                post.iter().chain(stream).for_each(|sink| _ = sink.send(Out::Drop));
            }
            (out @ (Out::Http { .. } | Out::Bytes(_) | Out::Exit(_)), Some(post), _) => {
                post.send(out);
            }
            (out, _, Some(stream)) => _ = stream.send(out),
            (_, _, None) => {}
        }
    }
}

async fn hang_up(reader: &mut BufReader<OwnedReadHalf>) {
    if reader.fill_buf().await.is_ok_and(|pipelined| !pipelined.is_empty()) {
        std::future::pending::<()>().await;
    }
}
