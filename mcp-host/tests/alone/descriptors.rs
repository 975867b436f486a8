//! A process that has run out of file descriptors.

use mcp_host::{ErrorKind, ServerState};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::support::*;

#[test]
fn running_out_of_descriptors_is_overload_and_fails_no_server() {
    crate::alone(async {
        for kind in ALL {
            let (rig, usual) = (Rig::new(kind.plain()), getrlimit(Resource::Nofile));
            // A server in this process needs descriptors to start listening.
            drop(agent_on(serde_json::json!({"s": rig.peer.entry()})).tools().await);
            setrlimit(Resource::Nofile, Rlimit { current: Some(3), ..usual }).unwrap();
            let outcome = rig.echo().await;
            setrlimit(Resource::Nofile, usual).unwrap();
            assert!(!fails(outcome, ErrorKind::Overloaded, &["`s`"]).may_have_run());
            assert!(matches!(rig.server.state(), ServerState::Ready));
            rig.echo().await.unwrap();
            rig.finish().await;
        }
    });
}
