//! Resolves the frames that the hook in a Node process reports.
//!
//! A call site has a line, a column and an offset in its script, but not the source that runs. The file on disk stands
//! in for that source only if the line and column lie at that offset in it. Otherwise the file has been edited since,
//! or a loader has compiled it in memory, as loaders of TypeScript do.

use std::path::Path;
use std::sync::Arc;

use super::resolver::ScriptResolver;
use super::source_map::{MAP_COMMENT, MAP_COMMENT_LINES};
use crate::event::{Excerpt, Frame, Gap, Stack, Text};
use crate::stack::application::Application;
use crate::stack::blame::passes_through_pool;
use crate::stack::cache::Cache;
use crate::stack::excerpt::{MAX_EXCERPT_CHARS, shorten};
use crate::stack::runtime::call_site::{CallSite, CallSiteResolver, Original};
use crate::stack::runtime::node::Node;
use crate::stack::runtime::node::names::{Accuracy, blank_frame, is_node_script, script_path};
use crate::stack::runtime::script_file::ScriptFile;

const MAX_SCRIPT_BYTES: u64 = 64 << 20;
/// Scripts are evicted once all of them together have more UTF-16 units than this.
const MAX_CACHED_UNITS: usize = 32 << 20;
const MAX_CACHED_SCRIPTS: usize = 4096;
/// A function's start is packed into one number, as its line times this plus its column.
const COLUMNS_PER_LINE: u32 = 1 << 12;

/// Resolves the stacks that the hook in one Node process reports.
pub struct NodeCallSites {
    application: Application,
    files: DiskScripts,
    scripts: ScriptResolver,
}

impl NodeCallSites {
    pub fn new(application: Application) -> Self {
        Self { application, files: DiskScripts::default(), scripts: ScriptResolver::default() }
    }
}

impl CallSiteResolver for NodeCallSites {
    fn resolve(&mut self, call_sites: &[CallSite], complete: bool) -> Stack {
        let mut stack = Stack { complete, ..Stack::default() };
        for call_site in call_sites {
            let (frame, excerpt) = self.files.resolve(call_site, &mut self.scripts, &self.application);
            stack.push(frame, |_| excerpt);
        }
        stack.through_pool = passes_through_pool(&stack, Some(&Node));
        stack
    }

    fn drain_gaps(&mut self) -> Vec<Gap> {
        self.scripts.drain_gaps()
    }
}

/// The text of a script as it is on disk.
struct DiskScript {
    file: Arc<ScriptFile>,
    units: Vec<u16>,
    line_starts: Vec<u32>,
    is_newer_than_program: bool,
}

/// The scripts of one application that were used last. A file that could not be read is cached as `None`.
#[derive(Default)]
pub(super) struct DiskScripts {
    scripts: Cache<Text, Option<DiskScript>, MAX_CACHED_SCRIPTS>,
    cached_units: usize,
}

impl DiskScripts {
    pub fn resolve(
        &mut self,
        call_site: &CallSite,
        resolver: &mut ScriptResolver,
        application: &Application,
    ) -> (Frame, Option<Excerpt>) {
        let path = script_path(&call_site.file);
        let mut frame = Frame {
            function: call_site.function.as_deref().map(Text::from),
            function_start: Some(call_site.start.0.wrapping_mul(COLUMNS_PER_LINE).wrapping_add(call_site.start.1)),
            file: Some(path.clone()),
            line: Some(call_site.line).filter(|&line| line > 0),
            column: Some(call_site.column).filter(|&column| column > 0),
            runtime: is_node_script(&path),
            ..blank_frame(Accuracy::exact_if(!call_site.is_inferred))
        };
        let script = self.get(&path, application);
        if let Some((script, excerpt)) = script.and_then(|script| Some((script, script.excerpt(call_site)?))) {
            return resolver.resolve(frame, Some(excerpt), Some(&script.file), application);
        }
        frame.package = resolver.package_of(&path, application);
        if let Some(Original { file, line, column }) = &call_site.original {
            (frame.file, frame.line, frame.column) = (Some(script_path(file)), Some(*line), Some(*column));
            frame.package = frame.package.or_else(|| resolver.package_of(&script_path(file), application));
        } else if script.is_some_and(|script| !script.is_newer_than_program) {
            // The file was not edited, so a loader has changed the text, and the line would be wrong for the file.
            (frame.line, frame.column) = (None, None);
            resolver.gaps.push(Gap::ScriptCompiledInMemory { path });
            return (frame, None);
        }
        let excerpt = resolver.excerpt_from_file(&frame, application);
        (frame, excerpt)
    }

    fn get(&mut self, path: &Text, application: &Application) -> Option<&DiskScript> {
        if !path.starts_with('/') {
            return None;
        }
        if !self.scripts.contains(path) {
            let read = application.read(Path::new(&**path), MAX_SCRIPT_BYTES).ok();
            let script = read.map(|(bytes, modified)| DiskScript::new(path, &bytes, modified > application.started));
            self.insert(path.clone(), script);
        }
        self.scripts.get(path)?.as_ref()
    }

    fn insert(&mut self, path: Text, script: Option<DiskScript>) {
        let units = |script: &Option<DiskScript>| script.as_ref().map_or(0, |script| script.units.len());
        while self.cached_units > MAX_CACHED_UNITS
            && let Some((_, evicted)) = self.scripts.pop_lru()
        {
            self.cached_units -= units(&evicted);
        }
        self.cached_units += units(&script);
        if let Some((_, evicted)) = self.scripts.push(path, script) {
            self.cached_units -= units(&evicted);
        }
    }
}

impl DiskScript {
    fn new(path: &Text, bytes: &[u8], is_newer_than_program: bool) -> Self {
        let text = String::from_utf8_lossy(bytes);
        let map_url = text.lines().rev().take(MAP_COMMENT_LINES).find_map(|line| line.strip_prefix(MAP_COMMENT));
        let map_url = map_url.map(|url| url.trim().to_owned());
        let file = Arc::new(ScriptFile { path: path.clone(), map_url, ..ScriptFile::default() });
        let units: Vec<u16> = text.encode_utf16().collect();
        // As ECMAScript says, a line ends at CR, LF, the pair of them, or a line or paragraph separator.
        let ends_line = |&index: &usize| match units[index] {
            0x0D => units.get(index + 1) != Some(&0x0A),
            unit => matches!(unit, 0x0A | 0x2028 | 0x2029),
        };
        let line_starts = [0].into_iter().chain((0..units.len()).filter(ends_line).map(|end| end as u32 + 1)).collect();
        Self { file, units, line_starts, is_newer_than_program }
    }

    /// Returns the text at a call site, or `None` if this is not the text that runs.
    fn excerpt(&self, call_site: &CallSite) -> Option<Text> {
        const BYTE_ORDER_MARK: u16 = 0xFEFF;
        let index = call_site.line.checked_sub(1)? as usize;
        let start = *self.line_starts.get(index)? as usize;
        let end = self.line_starts.get(index + 1).map_or(self.units.len(), |&next| next as usize);
        let position = start + call_site.column.checked_sub(1)? as usize;
        // The loader of ES modules drops the mark, and that of CommonJS keeps it.
        let mark = usize::from(self.units.first() == Some(&BYTE_ORDER_MARK));
        if position >= end || position.checked_sub(call_site.position as usize)? > mark {
            return None;
        }
        let part = start.max(position.saturating_sub(2 * MAX_EXCERPT_CHARS))..end.min(position + 2 * MAX_EXCERPT_CHARS);
        let column = (position - part.start + 1) as u32;
        Some(shorten(&String::from_utf16_lossy(&self.units[part]), Some(column)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excerpt(source: &str, line: u32, column: u32, position: u32) -> Option<Text> {
        let call_site = CallSite {
            function: None,
            file: "/a.js".into(),
            line,
            column,
            position,
            start: (1, 1),
            original: None,
            is_inferred: false,
        };
        DiskScript::new(&"/a.js".into(), source.as_bytes(), false).excerpt(&call_site)
    }

    #[test]
    fn a_file_counts_only_if_the_place_lies_at_v8s_offset() {
        let line = Some("open();".into());
        assert_eq!(excerpt("// 😀\r\n  open();\n", 2, 3, 9), line);
        assert_eq!(
            [excerpt("\u{feff}a\nopen();", 2, 1, 2), excerpt("\u{feff}a\nopen();", 2, 1, 3)],
            [line.clone(), line]
        );
        assert_eq!(excerpt("let a: number;\nopen();", 2, 1, 7), None);
        assert_eq!([excerpt("a\nb", 3, 1, 4), excerpt("a\nb", 1, 3, 2), excerpt("", 0, 0, 0)], [None, None, None]);
    }
}
