//! Support for the JVM, in the form of OpenJDK's HotSpot.
//!
//! Java's frames lie on the thread's native stack, so the probe's copy has them all. But they have no unwind information,
//! and compiled ones keep no frame pointer. The JVM's memory says how large each is and which methods run in it, and
//! `hotspot` reads that. `release` recognises a JVM that it can read. `frames` steps from one frame to the next for the
//! `decoder`, and `sightings` checks that what was read late was also there at the time of the call. `classes` knows the
//! JDK's classes by their names, and `sources` finds the jars that tell the dependencies from the application.

mod blame_facts;
mod classes;
#[cfg(target_os = "linux")]
mod decoder;
#[cfg(target_os = "linux")]
mod frames;
#[cfg(all(target_os = "linux", any(test, fuzzing)))]
pub mod harness;
#[cfg(target_os = "linux")]
mod hotspot;
#[cfg(target_os = "linux")]
mod release;
#[cfg(target_os = "linux")]
mod sightings;
#[cfg(target_os = "linux")]
pub mod sources;

use super::interface::Runtime;
use crate::event::{Frame, Text};
#[cfg(target_os = "linux")]
use {
    super::decoder::DecoderFactory,
    super::source_reader::SourceReader,
    crate::event::Gap,
    crate::stack::unwind::{AddressSpace, Module},
    std::sync::Arc,
};

pub struct Jvm;

impl Runtime for Jvm {
    fn name(&self) -> &'static str {
        "jvm"
    }

    /// The JVM writes names such as `void java.io.File.delete()`. Only those of the standard library need marking.
    fn perf_map_frame(&self, name: &Text) -> Option<Frame> {
        let (before_parameters, _) = name.split_once('(')?;
        let method = before_parameters.rsplit(' ').next()?;
        // No jar is read for a perf map. Of the packages that the JDK shares, only `javax` is mostly the JDK's own.
        let is_standard = classes::is_jdk(method) || method.starts_with("javax.");
        is_standard.then(|| Frame { function: Some(name.clone()), runtime: true, ..Frame::default() })
    }

    #[cfg(target_os = "linux")]
    fn detect(&self, module: &Arc<Module>, space: &AddressSpace) -> Result<Option<DecoderFactory>, Gap> {
        let (Some(file), Some(bias), "libjvm.so") = (module.file(), space.bias_of(module), &*module.name) else {
            return Ok(None);
        };
        let engine = release::Engine::detect(&file.elf, bias)
            .map_err(|reason| Gap::JvmUnsupported { module: module.name.clone(), reason })?;
        Ok(Some(decoder::JvmDecoder::factory(module.name.clone(), engine)))
    }

    #[cfg(target_os = "linux")]
    fn source_reader(&self) -> Box<dyn SourceReader> {
        Box::<sources::JavaSources>::default()
    }
}
