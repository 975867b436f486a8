//! The background process. Its stdin is the listening socket.

use std::cell::{Cell, RefCell};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::runtime::Builder;

use super::description::Description;
use super::messages::{self, Keep, Reply, Request, Stream};
use super::server::KeptServer;
use crate::failure::{Exit, Outcome, Problem};
use crate::signals::{self, Signals};

/// How often it looks whether its socket is still there, and whether it is still used.
const PERIOD: Duration = Duration::from_millis(500);

pub(crate) fn run() -> Outcome {
    // The terminal that `start` ran in may close.
    _ = rustix::process::setsid();
    signals::block_on(Builder::new_current_thread(), async |signals| {
        let served = Background::default().serve(signals).await;
        served
            .map_err(|error| Problem::usage(format!("this is run by `mcp-host start`: {error}")))?;
        Ok(Exit::Done)
    })
}

/// The socket's file. Another process may have put its own in its place.
struct Address {
    path: PathBuf,
    identity: Option<(u64, u64)>,
}

impl Address {
    fn identity(path: &Path) -> Option<(u64, u64)> {
        path.metadata().ok().map(|found| (found.dev(), found.ino()))
    }

    fn is_ours(&self) -> bool {
        self.identity.is_some() && Self::identity(&self.path) == self.identity
    }
}

#[derive(Default)]
struct Background {
    servers: RefCell<Vec<Rc<KeptServer>>>,
    last_use: Cell<Option<Instant>>,
}

impl Background {
    async fn serve(&self, signals: &mut Signals) -> io::Result<()> {
        let listener =
            std::os::unix::net::UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
        let path =
            listener.local_addr()?.as_pathname().ok_or(io::ErrorKind::InvalidInput)?.to_owned();
        let address = Address { identity: Address::identity(&path), path };
        listener.set_nonblocking(true)?;
        let listener = UnixListener::from_std(listener)?;
        let (mut work, mut ticks) = (FuturesUnordered::new(), tokio::time::interval(PERIOD));
        // `start` has connected already.
        work.push(self.answer(listener.accept().await?.0).boxed_local());
        while !(work.is_empty() && self.servers.borrow().is_empty()) {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((stream, _)) => work.push(self.answer(stream).boxed_local()),
                    // Out of descriptors, until a connection ends.
                    Err(_) => work.next().await.unwrap_or_default(),
                },
                Some(()) = work.next() => {}
                _ = ticks.tick() => {
                    if !address.is_ours() {
                        break;
                    }
                    work.extend(self.take_idle().into_iter().map(|it| async move { it.close().await }.boxed_local()));
                }
                _ = signals.next() => break,
            }
        }
        if address.is_ours() {
            _ = std::fs::remove_file(&address.path);
        }
        join_all(self.take(|_| true).iter().map(|server| server.close())).await;
        Ok(())
    }

    fn take(&self, is_wanted: impl Fn(&KeptServer) -> bool) -> Vec<Rc<KeptServer>> {
        self.servers.borrow_mut().extract_if(.., |server| is_wanted(server)).collect()
    }

    /// The use of any server counts for all, and each has the limit that it was started with.
    fn take_idle(&self) -> Vec<Rc<KeptServer>> {
        let is_in_use = self.servers.borrow().iter().any(|server| server.is_in_use());
        let unused = self.last_use.get().map(|time| time.elapsed()).unwrap_or_default();
        self.take(|server| !is_in_use && unused >= server.idle.get())
    }

    /// A command that has gone away needs no answer.
    async fn answer(&self, stream: UnixStream) {
        let mut stream = Stream::new(stream);
        match messages::receive(&mut stream).await {
            Ok(Request::List) => {
                let rows = self.servers.borrow().iter().filter_map(|server| server.row()).collect();
                _ = messages::send(&mut stream, &Reply::Servers(rows)).await;
                _ = stream.read_u8().await;
            }
            Ok(Request::Stop(selections)) => {
                let servers = self.take(|server| {
                    selections.as_ref().is_none_or(|all| all.iter().any(|it| server.is_in(it)))
                });
                let rows = servers.iter().filter_map(|server| server.row()).collect();
                join_all(servers.iter().map(|server| server.close())).await;
                _ = messages::send(&mut stream, &Reply::Servers(rows)).await;
            }
            Ok(Request::Attach { server, keep, watches }) => match self.find(*server, keep) {
                Ok(server) => self.attach(&server, stream, watches).await,
                Err(reply) => _ = messages::send(&mut stream, &reply).await,
            },
            // The envelope tells a command of another version all that it needs.
            Err(_) => _ = messages::send(&mut stream, &Reply::Absent).await,
        }
    }

    fn find(&self, wanted: Description, keep: Option<Keep>) -> Result<Rc<KeptServer>, Reply> {
        let mut servers = self.servers.borrow_mut();
        let known = servers.iter().find(|server| server.description == wanted).cloned();
        let Some(keep) = keep else {
            let namesake = servers.iter().rfind(|server| server.description.id == wanted.id);
            let refusal = |it: &Rc<KeptServer>| Reply::Refused(it.description.difference(&wanted));
            return known.ok_or_else(|| namesake.map_or(Reply::Absent, refusal));
        };
        let server = match known {
            Some(server) => server,
            None => {
                let server = Rc::new(KeptServer::new(wanted, &keep).map_err(Reply::Refused)?);
                servers.push(Rc::clone(&server));
                server
            }
        };
        server.claim(keep);
        Ok(server)
    }

    async fn attach(&self, server: &Rc<KeptServer>, stream: Stream, watches: bool) {
        server.serve(stream, watches).await;
        self.last_use.set(Some(Instant::now()));
        if !server.has_connected() && !server.is_in_use() {
            self.servers.borrow_mut().retain(|other| !Rc::ptr_eq(other, server));
            server.close().await;
        }
    }
}
