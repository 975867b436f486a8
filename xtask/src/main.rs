//! The project's chores. Run `cargo xtask` for the list.

mod audit;
mod bench;
mod ci;
mod dist;
mod interop;
mod modules;
mod peers;
mod release;
mod schema;
mod shell;
mod steps;

use std::process::ExitCode;

const USAGE: &str = "\
usage: cargo xtask TASK

  ci [STEP…]         everything that needs only Rust
  interop [CHECK…]   the checks against other people's servers, clients and files
  schema             rewrite docs/mcp-host.schema.json
  bench [ARG…]       compare speed with the peers
  dist               pack the binary, man page and completions
  release [STEP…]    try the packages, the archive and an install from git
  deny               check licences, sources and duplicate versions

`ci`, `interop` and `release` also take --list and --skip NAME.";

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let outcome = match args.as_slice() {
        ["ci", rest @ ..] => steps::run(ci::STEPS, rest),
        ["interop", rest @ ..] => steps::run(interop::CHECKS, rest),
        ["schema"] => schema::rewrite(),
        ["bench", rest @ ..] => bench::run(rest),
        ["dist"] => dist::run(),
        ["release", rest @ ..] => steps::run(release::STEPS, rest),
        ["deny"] => audit::deny(),
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
