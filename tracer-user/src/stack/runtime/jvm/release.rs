//! Recognises a JVM that fdtrace can read, from its library's file. The JVM may not have started yet.

use rustc_hash::FxHashMap;

use super::hotspot::{KNOWN_RELEASES, TABLE_SYMBOLS};
use crate::event::gap::JvmProblem;
use crate::stack::symbols::elf::Elf;

/// HotSpot's banner reads `OpenJDK 64-Bit Server VM (21.0.2+13) for linux-amd64 JRE (...`, and this follows its version.
const AFTER_VERSION: &[u8] = b") for linux-";
/// The name and the version in the banner are shorter than this.
const MAX_BANNER_BYTES: usize = 200;

/// HotSpot in one process.
pub struct Engine {
    /// The feature release of Java, such as 21.
    pub release: u32,
    /// The addresses of the exported variables that lead to HotSpot's tables, by name.
    pub symbols: FxHashMap<Vec<u8>, u64>,
}

impl Engine {
    /// `bias` is the load bias of the library.
    pub fn detect(elf: &Elf, bias: u64) -> Result<Self, JvmProblem> {
        let symbols: FxHashMap<_, _> = elf
            .exported_symbols()
            .filter(|symbol| symbol.name.starts_with(TABLE_SYMBOLS.as_bytes()))
            .map(|symbol| (symbol.name.to_vec(), symbol.addresses.start.wrapping_add(bias)))
            .collect();
        let constants = elf.section(".rodata").filter(|_| !symbols.is_empty()).ok_or(JvmProblem::NotHotspot)?;
        Ok(Self { release: known_release(&constants.bytes)?, symbols })
    }
}

/// Finds the banner among the library's `constants`, and returns the release that it names.
pub fn known_release(constants: &[u8]) -> Result<u32, JvmProblem> {
    let is_after_version = |window: &[u8]| window[0] == b')' && window == AFTER_VERSION;
    let end = constants.windows(AFTER_VERSION.len()).position(is_after_version).ok_or(JvmProblem::NotHotspot)?;
    let before = constants[end.saturating_sub(MAX_BANNER_BYTES)..end].rsplit(|&byte| byte == 0).next();
    let before = String::from_utf8_lossy(before.unwrap_or_default());
    let (name, version) = before.rsplit_once('(').ok_or(JvmProblem::NotHotspot)?;
    if name.contains("Zero VM") || !constants[end + AFTER_VERSION.len()..].starts_with(b"amd64") {
        return Err(JvmProblem::OtherMachine);
    }
    let release = release_of(version).ok_or(JvmProblem::NotHotspot)?;
    if !KNOWN_RELEASES.contains(&release) {
        return Err(JvmProblem::UnknownVersion { release, known_releases: KNOWN_RELEASES.into() });
    }
    Ok(release)
}

/// Up to Java 8, HotSpot had version numbers of its own. Those of Java 8 look like `25.472-b08`.
fn release_of(version: &str) -> Option<u32> {
    let is_digit = |character: char| character.is_ascii_digit();
    let after_major = version.trim_start_matches(is_digit);
    let major = version.strip_suffix(after_major)?.parse().ok()?;
    let is_own_number =
        after_major.strip_prefix('.').is_some_and(|rest| rest.trim_start_matches(is_digit).starts_with("-b"));
    Some(match major {
        25 if is_own_number => 8,
        21..25 if is_own_number => 7,
        _ if is_own_number => 6,
        _ => major,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn release(name: &str, version: &str, machine: &str) -> Result<u32, JvmProblem> {
        known_release(format!("(\0{name} VM ({version}) for linux-{machine} JRE (Zulu 8.90) (1.8.0)\0").as_bytes())
    }

    #[test]
    fn hotspot_25_is_java_8_and_not_java_25() {
        let versions =
            ["25.472-b08", "25.0-b70", "25.0.2+10", "25+36", "17.0.15+6-Debian-1deb12u1", "21.0.1+12-jvmci-23.1-b19"];
        assert_eq!(
            versions.map(|version| release("Java HotSpot(TM) Server", version, "amd64")),
            [8, 8, 25, 25, 17, 21].map(Ok)
        );
    }

    #[test]
    fn other_releases_and_machines_are_refused() {
        let unknown = |release| Err(JvmProblem::UnknownVersion { release, known_releases: KNOWN_RELEASES.into() });
        assert_eq!(release("OpenJDK Server", "24.0.2+12", "amd64"), unknown(24));
        assert_eq!(release("OpenJDK Server", "21.1-b02", "amd64"), unknown(7));
        assert_eq!(release("OpenJDK Server", "21.0.2+13", "aarch64"), Err(JvmProblem::OtherMachine));
        assert_eq!(release("OpenJDK 64-Bit Zero", "21.0.2+13", "amd64"), Err(JvmProblem::OtherMachine));
        assert_eq!(known_release(b"Eclipse OpenJ9 VM"), Err(JvmProblem::NotHotspot));
    }
}
