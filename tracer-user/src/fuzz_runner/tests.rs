//! Property tests of every harness: a damaged sample causes no panic, no hang and no large allocation.

use std::time::Duration;

use fastrand::Rng;

use super::allocations::measure;
use super::{all_harnesses, find_harness, watchdog};
use crate::fuzz::Harness;

/// No sample needs nearly this much, so only a parser that trusts a damaged size can exceed it.
const MAX_BYTES: usize = 64 << 20;
/// An input takes milliseconds. The limit is for endless loops, and leaves room for a loaded or emulated machine.
const MAX_TIME_PER_INPUT: Duration = Duration::from_secs(120);
const SEEDS: u64 = 1500;
/// If fewer damaged inputs than this are understood, the harness hardly gets past its parser's first checks.
const MIN_UNDERSTOOD: u64 = 10;

struct Outcome {
    is_understood: bool,
    peak_bytes: usize,
}

/// Runs a harness on one input. A panic or a hang fails the test, with the names of the harness and the input.
#[track_caller]
fn run(harness: &'static Harness, input_name: &str, input: Vec<u8>) -> Outcome {
    watchdog::run(&format!("harness {} on {input_name}", harness.name), MAX_TIME_PER_INPUT, move || {
        let (is_understood, peak_bytes) = measure(|| (harness.read)(&input));
        Outcome { is_understood, peak_bytes }
    })
}

/// Returns a copy of the sample with 1, 2, 4 or 8 random changes.
fn damage(sample: &[u8], random: &mut Rng) -> Vec<u8> {
    const EXTREMES: [u64; 7] = [0, 1, 0x7FFF_FFFF, 0xFFFF_FFFF, 0x7FFF_FFFF << 32, 1 << 63, u64::MAX];
    let mut bytes = sample.to_vec();
    for _ in 0..1 << random.u8(..4) {
        let to = random.usize(..=bytes.len());
        let from = random.usize(..sample.len());
        // The width of each range is the weight of that kind of change.
        match random.u8(..32) {
            0..8 => overwrite(&mut bytes[to..], &[random.u8(..)]),
            8..12 => overwrite(&mut bytes[to..], &[sample[from]]),
            // An aligned field of 4 or 8 bytes, which may be a size or an offset, gets an extreme value.
            12..20 => {
                let extreme = random.choice(EXTREMES).unwrap().to_le_bytes();
                overwrite(&mut bytes[to & !3..], &extreme[..4 << random.u8(..2)]);
            }
            // One aligned word is copied over another. In a heap, that makes cycles of pointers.
            20..28 => overwrite(&mut bytes[to & !7..], &sample[from & !7..sample.len().min((from & !7) + 8)]),
            28..31 => {
                bytes.splice(to..to, sample[from..].iter().take(random.usize(..24)).copied());
            }
            _ => bytes.truncate(to),
        }
    }
    bytes
}

/// Copies as much of `source` as fits.
fn overwrite(destination: &mut [u8], source: &[u8]) {
    let length = destination.len().min(source.len());
    destination[..length].copy_from_slice(&source[..length]);
}

fn survives_damage(name: &str) {
    let harness = find_harness(name).unwrap();
    let samples = (harness.samples)();
    for (index, sample) in samples.iter().enumerate() {
        assert!(run(harness, &format!("sample {index}"), sample.clone()).is_understood, "sample {index} is valid");
    }
    let mut understood = 0;
    for (seed, sample) in (0..SEEDS).zip(samples.iter().cycle()) {
        let outcome = run(harness, &format!("seed {seed}"), damage(sample, &mut Rng::with_seed(seed)));
        assert!(outcome.peak_bytes < MAX_BYTES, "seed {seed} took {} bytes", outcome.peak_bytes);
        understood += u64::from(outcome.is_understood);
    }
    assert!(
        (MIN_UNDERSTOOD..SEEDS).contains(&understood),
        "{understood} were understood, and both outcomes should occur"
    );
}

/// Defines one test for each harness, so that they run in parallel and fail separately.
macro_rules! tests {
    ($($name:ident)*) => {
        mod damaged {
            $(#[test]
            fn $name() {
                super::survives_damage(stringify!($name));
            })*
        }

        #[test]
        fn every_harness_has_a_test() {
            let mut harnesses: Vec<_> = all_harnesses().map(|harness| harness.name).collect();
            let mut tested = [$(stringify!($name)),*];
            harnesses.sort_unstable();
            tested.sort_unstable();
            assert_eq!(harnesses, tested);
        }
    };
}

tests!(
    elf go mach_o perf_map hotspot jar java_arguments v8_heap python_code distribution source_map script manifest records maps
    journal libproc dtrace
);

#[track_caller]
fn assert_refused_cheaply(name: &str, input: &str) {
    const MAX_BYTES_PER_INPUT_BYTE: usize = 8;
    let Outcome { is_understood, peak_bytes } = run(find_harness(name).unwrap(), "a crafted input", input.into());
    assert!(
        !is_understood && peak_bytes < input.len() * MAX_BYTES_PER_INPUT_BYTE,
        "{peak_bytes} bytes for {}",
        input.len()
    );
}

#[test]
fn a_long_root_is_not_copied_for_each_of_many_sources() {
    let root = "a".repeat(20_000);
    let sources = ["\"b\""; 20_000].join(",");
    let map = format!(r#"{{"version":3,"sourceRoot":"{root}","sources":[{sources}],"mappings":"AAAA"}}"#);
    assert_refused_cheaply("source_map", &map);
    assert_refused_cheaply(
        "source_map",
        &format!(r#"{{"sections":[{{"offset":{{"line":0,"column":0}},"map":{map}}}]}}"#),
    );
}

#[test]
fn empty_lines_in_a_journal_take_no_room() {
    let header = r#"{"type":"journal","format":1,"generation":1}"#;
    assert_refused_cheaply("journal", &format!("{header}{}", "\n".repeat(200_000)));
}

#[test]
fn json_that_is_nested_without_end_is_refused() {
    assert_refused_cheaply("source_map", &r#"{"sections":[{"map":"#.repeat(100_000));
    assert_refused_cheaply("manifest", &"[".repeat(500_000));
}
