//! Gives a JavaScript frame its original file and line, and its package.

use super::packages::Packages;
use super::source_map::SourceMaps;
use crate::event::{Excerpt, Frame, Text};
use crate::stack::excerpt::Excerpts;
use crate::stack::runtime::{Program, ScriptFrame};

#[derive(Default)]
pub struct Resolver {
    pub packages: Packages,
    pub gaps: Vec<Text>,
    maps: SourceMaps,
    excerpts: Excerpts,
}

impl Resolver {
    pub fn resolve(&mut self, running: &ScriptFrame, program: &Program) -> (Frame, Option<Excerpt>) {
        let current = |text| Excerpt { text, newer_than_program: false };
        let (mut frame, mut excerpt) = (running.frame.clone(), running.excerpt.clone().map(current));
        let Some(script) = running.script.as_ref().filter(|_| !frame.runtime) else { return (frame, excerpt) };
        let place = frame.line.zip(frame.column);
        if let Some(original) = place.and_then(|place| self.maps.original(script, place, program, &mut self.gaps)) {
            (frame.file, frame.line, frame.column) = (Some(original.file), Some(original.line), Some(original.column));
            frame.approximate |= original.may_be_stale;
            let from_file = || self.excerpts.read(&frame, &program.filesystem, program.identity, program.started);
            excerpt = original.excerpt.map(current).or_else(from_file);
        }
        // A bundle's map tells which dependency a piece of it came from.
        frame.package = frame.file.iter().chain([&script.file]).find_map(|file| self.packages.find(file, program));
        (frame, excerpt)
    }
}
