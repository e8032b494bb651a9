//! Compiles `samples.c` against Apple's headers, and takes its structs out of the object file.
//!
//! The layouts, the sizes and the numbers of the flavors then come from those headers, and not from our reading of them.

use std::process::Command;
use std::sync::LazyLock;

use object::{Object, ObjectSection, ObjectSymbol};

pub struct Sample {
    pub flavor: i32,
    /// The type of descriptor, for a sample that describes one.
    pub kind: u32,
    pub bytes: Vec<u8>,
}

static OBJECTS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| ["aarch64-macos", "x86_64-macos"].map(compile));

/// Zig ships the headers, and compiles for macOS on any system.
fn compile(target: &str) -> Vec<u8> {
    let zig = std::env::var_os("FDTRACE_ZIG").expect("FDTRACE_ZIG names no Zig: run `cargo xtask test`");
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("samples.c"), include_str!("samples.c")).unwrap();
    let arguments = ["cc", "-target", target, "-Wall", "-Wextra", "-Werror", "-c", "samples.c", "-o", "samples.o"];
    let output = Command::new(zig).args(arguments).current_dir(&directory).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    std::fs::read(directory.path().join("samples.o")).unwrap()
}

/// The sample with this name, which has to be the same on both architectures.
pub fn sample(name: &str) -> Sample {
    let [arm, intel] = OBJECTS.each_ref().map(|object| find(object, name));
    assert_eq!((arm.flavor, arm.kind, &arm.bytes), (intel.flavor, intel.kind, &intel.bytes), "{name}");
    arm
}

fn find(object: &[u8], name: &str) -> Sample {
    let file = object::File::parse(object).unwrap();
    let symbol = file.symbol_by_name(&format!("_sample_{name}")).unwrap_or_else(|| panic!("no sample {name}"));
    let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
    let data = &section.data().unwrap()[(symbol.address() - section.address()) as usize..];
    let (header, value) = data.split_at(size_of::<[u64; 3]>());
    let [flavor, kind, size]: [u64; 3] = bytemuck::pod_read_unaligned(header);
    Sample { flavor: flavor as i32, kind: kind as u32, bytes: value[..size as usize].to_vec() }
}
