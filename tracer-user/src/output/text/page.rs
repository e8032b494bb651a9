//! Lines of text. All of them pass through here, so nothing from the target can steer the terminal.

use crate::event::{Excerpt, Frame, Package};
use crate::output::inert;

/// A longer line is a bundle's, where only the column tells one call from another.
const WIDEST_LINE: u32 = 160;
const LONGEST_FUNCTION: usize = 70;

#[derive(Default)]
pub struct Style {
    /// Show every site, stack and failure.
    pub all: bool,
    pub bold: bool,
    /// Paths below these are shortened.
    pub working_directory: Option<String>,
    pub home: Option<String>,
}

pub struct Page<'a> {
    pub style: &'a Style,
    text: String,
}

impl<'a> Page<'a> {
    pub fn new(style: &'a Style) -> Self {
        Self { style, text: String::new() }
    }

    /// How many of a list to show.
    pub fn most(&self, usually: usize) -> usize {
        if self.style.all { usize::MAX } else { usually }
    }

    pub fn line(&mut self, line: &str) {
        self.text += &inert(line.trim_end_matches(' '));
        self.text.push('\n');
    }

    /// A line whose first words stand out.
    pub fn labelled(&mut self, label: &str, rest: &str) {
        let (on, off) = if self.style.bold { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
        self.text += &format!("{on}{}{off}", inert(label));
        self.line(&format!(" {rest}"));
    }

    /// One blank line, however often it is asked for.
    pub fn paragraph(&mut self) {
        if !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn finish(self) -> String {
        format!("{}\n", self.text.trim_matches('\n'))
    }

    pub fn path(&self, path: &str) -> String {
        let below = |directory: &Option<String>| {
            path.strip_prefix(directory.as_deref()?)?.strip_prefix('/').filter(|rest| !rest.is_empty())
        };
        match (below(&self.style.working_directory), below(&self.style.home)) {
            (Some(rest), _) => rest.to_owned(),
            (None, Some(rest)) => format!("~/{rest}"),
            (None, None) => path.to_owned(),
        }
    }

    /// `function  file:line`, or as much of it as is known.
    pub fn frame(&self, frame: &Frame) -> String {
        let place = match (&frame.file, frame.line, &frame.module, frame.offset) {
            (Some(file), Some(line), ..) => {
                let column = frame.column.filter(|&column| column > WIDEST_LINE).map(|column| format!(":{column}"));
                format!("{}:{line}{}", self.path(file), column.unwrap_or_default())
            }
            (Some(file), None, _, None) => format!("{} (line unknown)", self.path(file)),
            (.., Some(module), Some(offset)) => format!("{module}+{offset:#x}"),
            _ => "unknown code".to_owned(),
        };
        let function = frame.function.as_ref().map(|function| format!("{}  ", shortened(function, LONGEST_FUNCTION)));
        format!(
            "{}{place}{}",
            function.unwrap_or_default(),
            if frame.approximate && (frame.line.is_some() || frame.offset.is_some()) { " (approximate)" } else { "" }
        )
    }

    /// The blamed frame, with its line of source below it.
    pub fn blame(&mut self, frame: Option<&Frame>, source: Option<&Excerpt>) {
        let Some(frame) = frame else { return self.line("  The stack is not known.") };
        let owner = match &frame.package {
            Some(Package { name, version: Some(version) }) => format!("    in {name} {version}"),
            Some(Package { name, version: None }) => format!("    in {name}"),
            None if frame.runtime => "    in the runtime".to_owned(),
            None => String::new(),
        };
        self.line(&format!("  {}{owner}", self.frame(frame)));
        if let (Some(line), Some(source)) = (frame.line, source) {
            let doubt = if source.newer_than_program { "    (the file has changed since)" } else { "" };
            self.line(&format!("  {line:>5} | {}{doubt}", source.text.replace('\t', " ")));
        }
    }
}

pub fn shortened(text: &str, longest: usize) -> String {
    match text.char_indices().nth(longest) {
        Some(_) => format!("{}...", text.chars().take(longest - 3).collect::<String>()),
        None => text.to_owned(),
    }
}
