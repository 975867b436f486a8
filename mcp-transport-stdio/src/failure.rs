//! Why a child did not start, or is no longer there.

use std::io::{self, ErrorKind};
use std::process::ExitStatus;

use mcp_host_core::{Cause, Command, Delivery, TransportError};

use crate::platform;

pub(crate) fn not_started(command: &Command, why: &str) -> TransportError {
    refused_start(command, Cause::Io, why)
}

/// The system refused to start a program that exists.
pub(crate) fn of_spawn(command: &Command, error: &io::Error) -> TransportError {
    match error.kind() {
        _ if is_out_of_room(error) => refused_start(command, Cause::Overloaded, &error.to_string()),
        ErrorKind::NotFound => not_started(
            command,
            "its interpreter was not found; check its `#!` line, which must not end in CRLF",
        ),
        ErrorKind::InvalidInput => not_started(
            command,
            "an argument or variable holds a character that the system can't pass on, such as NUL",
        ),
        _ => not_started(command, &error.to_string()),
    }
}

fn refused_start(command: &Command, cause: Cause, why: &str) -> TransportError {
    let message = format!("cannot start `{}`: {why}", command.program_name().escape_debug());
    TransportError::new(Delivery::NotSent, cause, message)
}

pub(crate) fn is_out_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::WouldBlock)
        || error.raw_os_error().is_some_and(|code| platform::OUT_OF_DESCRIPTORS.contains(&code))
}

pub(crate) fn exited(status: ExitStatus) -> TransportError {
    closed(match status.code() {
        Some(code) if code >= 0 => format!("the server exited with status {code}"),
        _ => format!("the server was ended ({status})"),
    })
}

pub(crate) fn closed(message: impl Into<String>) -> TransportError {
    TransportError::new(Delivery::Unknown, Cause::Closed, message)
}

/// A limit fails the waiting requests with its own cause. All others learn that this is the end.
pub(crate) fn as_closed(error: TransportError) -> TransportError {
    match error.cause() {
        Cause::Closed => error,
        _ => closed(error.to_string()).with_delivery(error.delivery()),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[test]
    fn running_out_of_room_is_not_the_servers_fault() {
        let cause = |errno: Errno| of_spawn(&Command::new("x"), &errno.into()).cause();
        for errno in [Errno::MFILE, Errno::NFILE, Errno::NOMEM, Errno::AGAIN] {
            assert_eq!(cause(errno), Cause::Overloaded, "{errno}");
        }
        assert_eq!(cause(Errno::ACCESS), Cause::Io);
    }
}
