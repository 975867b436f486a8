//! Job objects. The system ends a job when its last handle closes, so no guard is needed.

use std::io;
use std::path::Path;
use std::process::ExitStatus;

use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};
use tokio::process::Command;

use crate::child::Pipes;

/// Too many open files, and no system resources.
pub(crate) const OUT_OF_DESCRIPTORS: &[i32] = &[4, 1450];

/// The extension decides, and the lookup has seen to that.
pub(crate) fn is_executable(_: &Path) -> bool {
    true
}

/// A child and its job. Dropping it kills them all.
pub(crate) struct Group(Box<dyn ChildWrapper>);

impl Group {
    pub(crate) fn spawn(command: Command) -> io::Result<(Self, Pipes)> {
        let mut job = CommandWrap::from(command).wrap(KillOnDrop).wrap(JobObject).spawn()?;
        let (mut stdin, mut stdout) = (job.stdin().take(), job.stdout().take());
        let pipes = Pipes::take(&mut stdin, &mut stdout, job.stderr())?;
        Ok((Self(job), pipes))
    }

    pub(crate) fn leader_id(&self) -> Option<u32> {
        self.0.id()
    }

    /// Waits for the child itself. Safe to drop.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.inner_mut().wait().await
    }

    /// A process without a window can't be asked to end.
    pub(crate) fn terminate(&mut self) {
        self.kill();
    }

    pub(crate) fn kill(&mut self) {
        // A refusal shows in the wait that follows.
        let _ = self.0.start_kill();
    }

    pub(crate) fn is_empty(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}
