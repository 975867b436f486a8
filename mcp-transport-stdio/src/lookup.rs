//! Finds a command's program by its own `PATH` and working directory, never the host's.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use mcp_host_core::{Command, Secret, TransportError};

use crate::failure::{not_started, of_spawn};
use crate::platform;

const DEFAULT_PATHEXT: &str = ".COM;.EXE;.BAT;.CMD";
/// `PATHEXT` also lists scripts, such as `.JS`, that only a shell can open.
const STARTABLE: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

/// The absolute path of the program.
pub(crate) async fn program(command: &Command) -> Result<PathBuf, TransportError> {
    // A folder in `PATH` may be on a slow network mount.
    let owned = command.clone();
    let found = tokio::task::spawn_blocking(move || find(&owned)).await;
    found.map_err(|_| not_started(command, "the runtime is shutting down"))?
}

fn find(command: &Command) -> Result<PathBuf, TransportError> {
    let cwd = Path::new(command.cwd().map_or(".", Secret::expose));
    check_directory(command, cwd)?;
    let pathext = command.variable("PATHEXT").map_or(DEFAULT_PATHEXT, Secret::expose);
    let found = search(command, cwd, cfg!(windows).then_some(pathext))?;
    std::path::absolute(found).map_err(|error| of_spawn(command, &error))
}

fn check_directory(command: &Command, cwd: &Path) -> Result<(), TransportError> {
    let fault = match cwd.metadata() {
        _ if command.cwd().is_none() => return Ok(()),
        Ok(found) if found.is_dir() => return Ok(()),
        Ok(_) => "is not a directory".to_owned(),
        Err(error) if error.kind() == ErrorKind::NotFound => "does not exist".to_owned(),
        Err(error) => format!("can't be entered: {error}"),
    };
    Err(not_started(command, &format!("its working directory (`cwd`) {fault}")))
}

fn search(command: &Command, cwd: &Path, pathext: Option<&str>) -> Result<PathBuf, TransportError> {
    let program = command.program().expose();
    let is_path = program.contains(std::path::is_separator);
    let folders = match command.variable("PATH") {
        _ if is_path => vec![PathBuf::new()],
        Some(path) => std::env::split_paths(path.expose()).collect(),
        None => return Err(not_started(command, "command not found, as it was given no PATH")),
    };
    let names = file_names(program, pathext);
    let candidates = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    let mut why = if is_path { "command not found" } else { "command not found in PATH" };
    for candidate in candidates.map(|candidate| cwd.join(candidate)) {
        match candidate.metadata() {
            Ok(file) if file.is_file() && platform::is_executable(&candidate) => {
                return Ok(candidate);
            }
            Ok(file) if file.is_file() => why = "the file is not executable",
            Ok(_) if is_path => why = "it is a directory",
            _ => {}
        }
    }
    Err(not_started(command, why))
}

/// The files that `program` may mean. With `pathext`, as on Windows, a name without an extension
/// is not among them: npm puts a shell script called `npx` beside `npx.cmd`.
fn file_names(program: &str, pathext: Option<&str>) -> Vec<String> {
    let lower = program.to_ascii_lowercase();
    let Some(pathext) = pathext.filter(|_| !STARTABLE.iter().any(|end| lower.ends_with(end)))
    else {
        return vec![program.to_owned()];
    };
    let extensions = pathext.split(';').map(|extension| extension.trim().to_ascii_lowercase());
    let startable = extensions.filter(|extension| STARTABLE.contains(&extension.as_str()));
    startable.map(|extension| format!("{program}{extension}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_names_follow_pathext() {
        assert_eq!(file_names("npx", Some(".EXE; .CMD;.JS;")), ["npx.exe", "npx.cmd"]);
        assert_eq!(file_names("python3.12", Some(".EXE")), ["python3.12.exe"]);
        assert_eq!(
            file_names(r"C:\Program Files\a.CMD", Some(".EXE")),
            [r"C:\Program Files\a.CMD"]
        );
        assert_eq!(file_names("npx", None), ["npx"]);
    }

    #[test]
    fn pathext_finds_the_batch_file_beside_a_shell_script() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["npx", "npx.cmd"] {
            std::fs::copy(std::env::current_exe().unwrap(), folder.path().join(name)).unwrap();
        }
        let command = Command::new("npx").with_env("PATH", folder.path().to_str().unwrap());
        let found = search(&command, Path::new("."), Some(DEFAULT_PATHEXT)).unwrap();
        assert_eq!(found, folder.path().join("npx.cmd"));
    }
}
