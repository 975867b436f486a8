//! `watch`: a server's notifications, as they come.

use std::convert::Infallible;
use std::time::{Duration, Instant, SystemTime};

use console::style;
use futures_util::future::try_join_all;
use mcp_host::{ErrorKind, Notification, Notifications, Server, ServerState};
use serde::Serialize;

use super::request::explained;
use crate::client::{self, Kept, Needs};
use crate::context::Context;
use crate::failure::{Exit, Outcome};
use crate::ui;

const CHECK_PERIOD: Duration = Duration::from_millis(250);
const PING_PERIOD: Duration = Duration::from_secs(3);

#[derive(Serialize)]
struct Line<'a> {
    time: String,
    server: &'a str,
    #[serde(flatten)]
    notification: &'a Notification,
}

pub(super) fn run(context: &Context, name: &String, uris: &[String]) -> Outcome {
    client::run(context, Needs { kept: Kept::Watch, ..Needs::server(name) }, async |client| {
        let server = client.server(&client.caller()?, name)?;
        let notifications = server.notifications();
        let subscribing = async {
            server.connect().await?;
            try_join_all(uris.iter().map(|uri| server.subscribe(uri))).await
        };
        let _subscriptions = subscribing.await.map_err(|error| explained(error, &server))?;
        ui::note(&format!("watching `{}` until Ctrl-C", server.id()));
        tokio::select! {
            outcome = print(notifications, server.id(), context.options.json) => outcome,
            never = stay_connected(&server) => match never {},
        }
    })
}

async fn print(mut notifications: Notifications, server: &str, as_json: bool) -> Outcome {
    while let Some(notification) = &notifications.received().await {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let line = if as_json {
            ui::json(&Line { time, server, notification })
        } else {
            let method = style(ui::inline(notification.method())).cyan();
            match ui::json(&notification.params()).as_str() {
                "null\n" => format!("{}  {method}\n", style(time).dim()),
                params => format!("{}  {method}  {params}", style(time).dim()),
            }
        };
        if ui::print_async(line).await? == ui::Reader::Gone {
            break;
        }
    }
    Ok(Exit::Done)
}

/// A server that is being developed comes and goes, and its silence must not pass for calm.
async fn stay_connected(server: &Server) -> Infallible {
    let (mut is_down, mut pinged) = (false, Instant::now());
    loop {
        tokio::time::sleep(CHECK_PERIOD).await;
        let trouble = match server.state() {
            // Only a request shows that an HTTP server is gone. Any answer will do.
            ServerState::Connected(_)
                if server.spec().has_url() && (is_down || pinged.elapsed() > PING_PERIOD) =>
            {
                pinged = Instant::now();
                let error = server.ping().await.err().filter(|it| it.kind() != ErrorKind::Rpc);
                error.map(|error| error.reason().to_owned())
            }
            ServerState::Connected(_) => None,
            ServerState::Failed(error) => Some(error.reason().to_owned()),
            _ => Some("the connection has ended".to_owned()),
        };
        match (&trouble, std::mem::replace(&mut is_down, trouble.is_some())) {
            (Some(reason), false) => {
                tracing::warn!(server = server.id(), "{reason}; connecting again")
            }
            (None, true) => ui::note(&format!("`{}` is back", server.id())),
            _ => {}
        }
        if is_down {
            _ = server.connect().await;
        }
    }
}
