//! The tasks of one address: its connections, and the legacy requests that outlive theirs.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::dispatch::{Reply, Work};

#[derive(Default)]
pub(super) struct Tasks {
    pub(super) tracker: TaskTracker,
    /// Ends them all, when draining is out of time.
    pub(super) stopped: CancellationToken,
}

impl Tasks {
    pub(super) fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        // A token of its own, since each poll takes the token's lock.
        self.tracker.spawn(self.stopped.child_token().run_until_cancelled_owned(task));
    }

    /// `work`, which goes on as a task if it is dropped before its end.
    pub(super) fn outliving(self: &Arc<Self>, work: Work) -> Work {
        Box::pin(Outliving { work: Some(work), tasks: Arc::clone(self) })
    }
}

struct Outliving {
    work: Option<Work>,
    tasks: Arc<Tasks>,
}

impl Future for Outliving {
    type Output = Option<Reply>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(work) = &mut self.work else { return Poll::Ready(None) };
        let reply = ready!(work.as_mut().poll(cx));
        self.work = None;
        Poll::Ready(reply)
    }
}

impl Drop for Outliving {
    fn drop(&mut self) {
        if let Some(work) = self.work.take()
            && !std::thread::panicking()
            && Handle::try_current().is_ok()
        {
            self.tasks.spawn(work);
        }
    }
}
