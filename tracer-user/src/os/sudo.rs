//! Says how to run this very program as root.

use std::path::Path;

/// sudo replaces `PATH` with these on most systems, so it does not find what npm, pip or cargo have installed.
const SECURE_PATH: [&str; 4] = ["/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"];

pub fn advice() -> String {
    advice_for(std::env::current_exe().ok().as_deref())
}

fn advice_for(program: Option<&Path>) -> String {
    let is_found = |program: &Path| SECURE_PATH.iter().any(|directory| program.parent() == Some(Path::new(directory)));
    let quoted = program.filter(|program| !is_found(program)).and_then(|path| shlex::try_quote(path.to_str()?).ok());
    match quoted {
        Some(path) => format!("run the same command with sudo, which needs the full path: `sudo {path}`"),
        None => "run the same command with sudo".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_sudo_would_not_find_is_given_by_its_path() {
        assert_eq!(advice_for(Some(Path::new("/usr/bin/fdtrace"))), "run the same command with sudo");
        assert!(
            advice_for(Some(Path::new("/home/a b/.venv/bin/fdtrace")))
                .ends_with("`sudo '/home/a b/.venv/bin/fdtrace'`")
        );
    }
}
