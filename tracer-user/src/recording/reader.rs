//! Reads a recording, as far as it is whole.

use std::io::{self, BufRead, ErrorKind, Read};

use anyhow::{Result, bail, ensure};
use flate2::bufread::GzDecoder;

use super::Intake;
use super::format::{Checkpoint, END, GZIP_MAGIC, HEADER_START, Header, LARGEST_PART, VERSION};
use crate::event::{Event, Fact, Gap, Time};

const NOT_ONE: &str = "it is compressed, but no recording: give a file from `--record`, or an uncompressed JSON report";

#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    CutShort,
    Damaged,
}

/// An error says what is wrong with the file, and the remedy.
pub fn replay(mut input: impl BufRead, intake: &mut Intake) -> Result<()> {
    let is_compressed = input.fill_buf()?.starts_with(GZIP_MAGIC);
    let (mut lines, mut has_header, mut has_ended) = (Vec::new(), false, false);
    let flaw = 'parts: loop {
        if input.fill_buf()?.is_empty() {
            break (!has_ended).then_some(Flaw::CutShort);
        }
        lines.clear();
        let flaw = match is_compressed {
            true => read_part(GzDecoder::new(&mut input), has_header, &mut lines)?,
            false => input.by_ref().take(LARGEST_PART as u64).read_until(b'\n', &mut lines).map(|_| None)?,
        };
        for line in lines.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            if !std::mem::replace(&mut has_header, true) {
                check_header(line)?;
            } else if has_ended || take_line(line, intake, &mut has_ended).is_none() {
                break 'parts Some(Flaw::Damaged);
            }
        }
        if flaw.is_some() {
            break flaw;
        }
    };
    let what = if flaw == Some(Flaw::Damaged) { "is damaged" } else { "was cut short" };
    ensure!(!intake.ledger.backend.is_empty(), "the recording {what} before its first event: copy or record it again");
    if flaw.is_some() {
        let seconds = intake.ledger.length().as_secs_f64();
        let warning = format!("The recording {what} after {seconds:.1} s, and the report is of that moment.");
        intake.take(Event { at: Time::ZERO, fact: Fact::Gap(Gap::Other(warning.into())) });
    }
    Ok(())
}

/// Leaves in `lines` what can be trusted: all before a cut, but nothing that fails its checksum.
fn read_part(mut part: impl Read, has_header: bool, lines: &mut Vec<u8>) -> Result<Option<Flaw>> {
    let mut read = |most: usize, lines: &mut Vec<u8>| part.by_ref().take(most as u64).read_to_end(lines);
    let start = read(HEADER_START.len(), lines);
    ensure!(has_header || start.is_err() || lines == HEADER_START, NOT_ONE);
    let outcome = start.and_then(|_| read(LARGEST_PART, lines));
    ensure!(lines.len() <= LARGEST_PART, "a part of it is larger than 1 GiB: use the file as fdtrace wrote it");
    Ok(match outcome.as_ref().map_err(io::Error::kind) {
        Ok(_) => None,
        Err(ErrorKind::UnexpectedEof) => Some(Flaw::CutShort),
        Err(_) => {
            lines.clear();
            Some(Flaw::Damaged)
        }
    })
}

fn check_header(line: &[u8]) -> Result<()> {
    let Ok(Header { fdtrace_recording: version, written_by }) = serde_json::from_slice(line) else {
        bail!("its first line is damaged: copy or record it again");
    };
    ensure!(
        version <= VERSION,
        "fdtrace {written_by} wrote it in format {version}, and this one reads up to {VERSION}: upgrade fdtrace"
    );
    Ok(())
}

fn take_line(line: &[u8], intake: &mut Intake, has_ended: &mut bool) -> Option<()> {
    match line {
        END => *has_ended = true,
        [b'{', ..] => intake.restore(serde_json::from_slice::<Checkpoint<_>>(line).ok()?.checkpoint),
        _ => {
            let (nanoseconds, fact) = serde_json::from_slice(line).ok()?;
            intake.take(Event { at: Time::from_nanos(nanoseconds), fact });
        }
    }
    Some(())
}
