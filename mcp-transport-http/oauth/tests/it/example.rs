//! The crate's example, run as a user would.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::mock::Mock;
use crate::user::get;

#[tokio::test(flavor = "multi_thread")]
async fn the_example_logs_in() {
    let mock = Mock::start().await;
    let test = std::env::current_exe().unwrap();
    let mut example = Command::new(test.ancestors().nth(2).unwrap().join("examples/login"))
        .arg(mock.url())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .expect("`cargo test` builds the examples, but not with `--test`");
    let mut lines = BufReader::new(example.stdout.take().unwrap()).lines();
    let mut line = async || {
        let line = tokio::time::timeout(Duration::from_secs(60), lines.next_line()).await;
        line.unwrap().unwrap().expect("the example ended early")
    };
    assert_eq!(line().await, "Open this address in a browser:");
    let page = get(&line().await).await;
    get(page.headers()["location"].to_str().unwrap()).await;
    let (last, length) = (line().await, mock.access_token().len());
    assert_eq!(last, format!("Logged in. The bearer token has {length} characters."));
}
