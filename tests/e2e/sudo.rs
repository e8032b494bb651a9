//! Tests of a launch through the real sudo and doas, which clear the user's environment.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{NOBODY, assert_has, fdtrace, run};

const PRINT_VARIABLES: &str = "#!/bin/sh\necho \"$(id -u) $HOME $DATABASE $NODE_OPTIONS\"\n";

/// Runs `script` as an ordinary user who may become root, and returns its output and its errors. That user has some
/// variables, and the commands `fdtrace` and `print-variables` in a `PATH` of their own.
fn run_as_user(script: &str) -> (String, String) {
    let directory = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str, mode| {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    };
    write("etc/sudoers", "Defaults secure_path=/usr/bin:/bin, use_pty, !fqdn\nALL ALL=NOPASSWD: ALL\n", 0o440);
    write("etc/doas.conf", &format!("permit nopass {NOBODY}\n"), 0o440);
    write("bin/print-variables", PRINT_VARIABLES, 0o755);
    fs::set_permissions(directory.path(), Permissions::from_mode(0o755)).unwrap();

    // The rules exist only in this mount namespace, so the machine's own stay as they are.
    let set_up = format!(
        r#"mount -t overlay -o lowerdir=etc:/etc overlay /etc &&
        exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups env -i FDTRACE="$1" PATH="$PWD/bin:/usr/bin:/bin" \
        HOME="$PWD/home" DATABASE=shop NODE_OPTIONS=--no-warnings sh -c "$0""#
    );
    let mut command = Command::new("unshare");
    command.args(["--mount", "sh", "-c", &set_up, script]).arg(fdtrace().get_program());
    let (status, output, errors) = run(command.current_dir(&directory));
    assert_eq!(status, 0, "{errors}");
    (output.replace(directory.path().to_str().unwrap(), ""), errors)
}

#[test]
fn the_command_gets_its_users_identity_and_environment_back() {
    for elevator in ["sudo", "doas"] {
        let (output, errors) = run_as_user(&format!("{elevator} $FDTRACE -o /dev/null -- print-variables"));
        assert_eq!(output, "65534 /home shop --no-warnings\n", "{elevator}");
        assert!(!errors.contains("only the variables"), "{errors}");
    }
}

#[test]
fn a_variable_that_is_given_to_sudo_wins() {
    let (output, _) = run_as_user("sudo DATABASE=test PATH=/bin $FDTRACE -o /dev/null -- printenv DATABASE PATH");
    assert_eq!(output, "test\n/bin\n");
}

#[test]
fn the_hook_is_added_to_the_users_node_options() {
    let (output, _) = run_as_user("sudo $FDTRACE --backend poll -o /dev/null -- print-variables");
    assert_has(&output, &["--no-warnings", "--require"]);
}

#[test]
fn the_command_can_write_its_journal_although_roots_temporary_directory_is_private() {
    let script = r#"private=$(sudo mktemp -d) &&
        sudo TMPDIR="$private" $FDTRACE --backend poll -o /dev/null -- sh -c 'touch "$FDTRACE_JOURNALS/a" && echo written'
        sudo rm -r "$private""#;
    assert_eq!(run_as_user(script).0, "written\n");
}

#[test]
fn a_root_shell_is_told_that_the_environment_is_lost() {
    let (output, errors) = run_as_user(r#"sudo sh -c "$FDTRACE -o /dev/null -- bin/print-variables; true""#);
    assert_eq!(output, "65534 /nonexistent  \n");
    assert_has(&errors, &["only the variables that sudo has kept"]);
}
