//! Watches a child, and ends its group in stages.

use std::future::poll_fn;
use std::pin::pin;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout_at};

use crate::lock;
use crate::platform::Group;

const AFTER_EOF: Duration = Duration::from_secs(1);
const AFTER_TERM: Duration = Duration::from_secs(2);
const AFTER_KILL: Duration = Duration::from_secs(1);
/// How long the rest of a group gets to follow the child by itself.
const STRAGGLERS: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(5);

#[derive(Clone, Copy, Default)]
struct Life {
    /// The child has exited. The status is lost if the application reaps all children itself.
    exit: Option<Option<ExitStatus>>,
    /// Nothing more will be done about the group.
    settled: bool,
}

pub(crate) struct Supervisor {
    /// Dropping the group kills it.
    group: Mutex<Option<Group>>,
    stop: Notify,
    life: watch::Sender<Life>,
}

impl Supervisor {
    /// Spawns a task that ends when the group has.
    pub(crate) fn start(group: Group) -> Arc<Self> {
        let group = Mutex::new(Some(group));
        let life = watch::Sender::default();
        let supervisor = Arc::new(Self { group, stop: Notify::new(), life });
        tokio::spawn(Watch(Arc::clone(&supervisor)).run());
        supervisor
    }

    /// Waits for the child's exit, or for the end of all attempts to bring it about.
    pub(crate) async fn exit(&self) -> Option<ExitStatus> {
        self.wait_for(|life| life.exit.is_some() || life.settled).await.exit.flatten()
    }

    /// Ends the group, and says whether the child is gone.
    pub(crate) async fn stop(&self) -> bool {
        self.stop.notify_one();
        self.wait_for(|life| life.settled).await.exit.is_some()
    }

    /// Kills whatever is left, before it returns.
    pub(crate) fn kill(&self) {
        let group = lock(&self.group).take();
        drop(group);
        self.stop.notify_one();
        self.life.send_modify(|life| life.settled = true);
    }

    async fn wait_for(&self, reached: impl FnMut(&Life) -> bool) -> Life {
        self.life.subscribe().wait_for(reached).await.map(|life| *life).unwrap_or_default()
    }

    async fn reap(&self) {
        // The lock is held for one poll at a time, so that `kill` never waits for it.
        let status = poll_fn(|cx| match &mut *lock(&self.group) {
            Some(group) => pin!(group.wait()).poll(cx).map(Result::ok),
            None => Poll::Ready(None),
        });
        let status = status.await;
        self.life.send_modify(|life| life.exit = life.exit.or(Some(status)));
    }

    /// Whether the child exits within `time`, and the rest of its group within `rest` of that.
    async fn empties(&self, time: Duration, rest: Duration) -> bool {
        let deadline = Instant::now() + time;
        if timeout_at(deadline, self.reap()).await.is_err() {
            return false;
        }
        let deadline = deadline.min(Instant::now() + rest);
        while self.with_group(Group::is_empty) == Some(false) {
            if Instant::now() >= deadline {
                return false;
            }
            sleep(POLL).await;
        }
        true
    }

    fn with_group<T>(&self, action: impl FnOnce(&mut Group) -> T) -> Option<T> {
        lock(&self.group).as_mut().map(action)
    }
}

/// The task's hold on the group, which ends the group even if the runtime drops the task.
struct Watch(Arc<Supervisor>);

impl Watch {
    async fn run(self) {
        let supervisor = &*self.0;
        tokio::select! {
            () = supervisor.reap() => {}
            () = supervisor.stop.notified() => {}
        }
        if supervisor.empties(AFTER_EOF, STRAGGLERS).await {
            return;
        }
        supervisor.with_group(Group::terminate);
        if supervisor.empties(AFTER_TERM, AFTER_TERM).await {
            return;
        }
        supervisor.with_group(Group::kill);
        supervisor.empties(AFTER_KILL, STRAGGLERS).await;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.0.kill();
    }
}
