use std::env;
use std::io::{BufRead, BufReader, Write, stdin, stdout};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use super::Script;

impl Script {
    pub(crate) fn command(self) -> Result<Command> {
        let mut command = Command::new(env::current_exe()?);
        command.args(self.args()?);
        Ok(command)
    }

    /// The entry of a config that starts this server.
    pub(crate) fn entry(self) -> Result<Value> {
        Ok(json!({"command": env::current_exe()?, "args": self.args()?}))
    }

    fn args(self) -> Result<[String; 2]> {
        Ok(["--stdio-server".to_owned(), serde_json::to_string(&self)?])
    }
}

/// Answers all that one read brought with one write.
pub(crate) fn run(script: Script) -> Result<()> {
    let (mut input, mut output) = (BufReader::with_capacity(64 << 10, stdin()), stdout().lock());
    let (mut line, mut replies) = (String::new(), Vec::new());
    while input.read_line(&mut line)? > 0 {
        let before = replies.len();
        script.answer(&serde_json::from_str(&line)?, String::new, &mut replies)?;
        replies.extend((replies.len() > before).then_some(b'\n'));
        line.clear();
        if input.buffer().is_empty() {
            output.write_all(&replies)?;
            replies.clear();
        }
    }
    Ok(())
}
