//! Runs compilers and binutils on the host for the guest, where they would take minutes under emulation. In the guest,
//! `build-tool.sh` stands in for each tool and sends its request over a virtual serial port.
//!
//! A message consists of parts, and a part is its length on a line followed by its bytes. A request has two parts: the
//! guest's directory and command, and a tar of that directory. The answer is the exit status on a line, and then three
//! parts: standard output, standard error, and a tar of the files that were written.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use super::Architecture;
use crate::test::languages::DEBIAN_GO;
use crate::{cross, shell};

/// The tools that the guest may have the host run.
pub const TOOLS: [&str; 7] = ["cc", "c++", "rustc", "go", "objcopy", "readelf", "strip"];

pub struct Builder {
    pub architecture: Architecture,
    /// The root of the guest's file system, which has its headers and libraries.
    pub root: PathBuf,
    pub scratch: PathBuf,
}

impl Builder {
    /// Answers the guest's requests until it has shut down.
    pub fn serve(&self, mut requests: impl BufRead, mut answers: impl Write) -> Result<()> {
        while !requests.fill_buf()?.is_empty() {
            let words = String::from_utf8(read_part(&mut requests)?)?;
            let words: Vec<_> = words.split_terminator('\0').collect();
            let [guest_directory, tool, arguments @ ..] = &words[..] else { bail!("a request names no tool") };
            self.unpack(&read_part(&mut requests)?)?;

            let before = self.files()?;
            let mut command = self.command(tool, guest_directory, arguments)?;
            let ran = command.current_dir(self.directory()).stdin(Stdio::null()).output()?;
            let written = self.pack(self.files()?.difference(&before).filter_map(|file| file.splitn(3, ' ').last()))?;
            writeln!(answers, "{}", ran.status.code().unwrap_or(1))?;
            for part in [ran.stdout, ran.stderr, written] {
                writeln!(answers, "{}", part.len())?;
                answers.write_all(&part)?;
            }
        }
        Ok(())
    }

    fn command(&self, tool: &str, guest_directory: &str, arguments: &[&str]) -> Result<Command> {
        let architecture = self.architecture;
        let mut command = Command::new(match tool {
            "cc" => architecture.tool("gcc"),
            "c++" => architecture.tool("g++"),
            "rustc" => tool.into(),
            "go" => DEBIAN_GO.into(),
            _ if TOOLS.contains(&tool) => architecture.tool(tool),
            _ => bail!("the guest asked for {tool}, which is no build tool"),
        });
        command.args(arguments);
        if tool == "rustc" {
            let target = architecture.rust_target();
            command.args(["--target", &target, &format!("-Clinker={}", architecture.tool("gcc"))]);
            command.args(cross::sysroot(&target)?.map(|sysroot| format!("--sysroot={}", sysroot.display())));
        } else if tool == "go" && architecture.is_foreign() {
            command.envs([
                ("GOARCH", architecture.debian_name()),
                ("CGO_ENABLED", "1"),
                ("CC", &architecture.tool("gcc")),
            ]);
        } else if matches!(tool, "cc" | "c++") {
            command.arg(format!("-fdebug-prefix-map={}={guest_directory}", self.directory().canonicalize()?.display()));
            command.arg("-idirafter").arg(self.root.join("usr/include"));
            command.arg("-L").arg(self.root.join(format!("usr/lib/{}-linux-gnu", architecture.name())));
            // A cross linker does not find what the guest's libraries need in turn, but the guest's loader does.
            command.arg("-Wl,--allow-shlib-undefined");
        }
        Ok(command)
    }

    /// The host's copy of the guest's working directory.
    fn directory(&self) -> PathBuf {
        self.scratch.join("files")
    }

    /// Lists the inode, modification time and path of each file, so that two listings show what a tool has written.
    fn files(&self) -> Result<BTreeSet<String>> {
        let find = ["-type", "f", "-printf", "%i %T@ %p\n"];
        let listing = shell::output(Command::new("find").args(find).current_dir(self.directory()))?;
        Ok(listing.lines().map(Into::into).collect())
    }

    fn unpack(&self, archive: &[u8]) -> Result<()> {
        shell::make_empty(&self.directory())?;
        fs::write(self.scratch.join("files.tar"), archive)?;
        let extract = ["-xf", "../files.tar", "--warning=no-timestamp"];
        shell::run(Command::new("tar").args(extract).current_dir(self.directory()))
    }

    /// Returns a tar of the files, or no bytes at all if there are none, since tar refuses to pack nothing.
    fn pack<'a>(&self, files: impl Iterator<Item = &'a str>) -> Result<Vec<u8>> {
        let files: Vec<_> = files.collect();
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let create = ["-cf", "../files.tar", "--owner=0", "--group=0"];
        shell::run(Command::new("tar").args(create).args(files).current_dir(self.directory()))?;
        Ok(fs::read(self.scratch.join("files.tar"))?)
    }
}

fn read_part(from: &mut impl BufRead) -> Result<Vec<u8>> {
    let mut line = String::new();
    let mut part = Vec::new();
    from.read_line(&mut line)?;
    let length = line.trim().parse().with_context(|| format!("the guest sent {line:?} for a length"))?;
    ensure!(from.take(length).read_to_end(&mut part)? as u64 == length, "the guest ended within a request");
    Ok(part)
}
