//! Lines of text. All of them pass through here, so nothing from the target can steer the terminal.

use crate::event::{Excerpt, Frame};
use crate::output::phrases::owner;
use crate::output::{Style, inert};

pub struct Page<'a> {
    pub style: &'a Style,
    is_bold: bool,
    text: String,
}

impl<'a> Page<'a> {
    pub fn new(style: &'a Style) -> Self {
        Self { style, is_bold: style.has_colour, text: String::new() }
    }

    /// The lines that `write` makes, for another output to lay out.
    pub fn lines_of(style: &'a Style, write: impl FnOnce(&mut Self)) -> Vec<String> {
        let mut page = Self { is_bold: false, ..Self::new(style) };
        write(&mut page);
        page.text.trim_matches('\n').lines().map(Into::into).collect()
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
        let (on, off) = if self.is_bold { ("\x1b[1m", "\x1b[0m") } else { ("", "") };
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

    /// The blamed frame, with its line of source below it.
    pub fn blame(&mut self, frame: Option<&Frame>, source: Option<&Excerpt>) {
        let Some(frame) = frame else { return self.line("  The stack is not known.") };
        let owner = owner(frame).map(|owner| format!("    in {owner}")).unwrap_or_default();
        self.line(&format!("  {}{owner}", self.style.frame(frame)));
        if let (Some(line), Some(source)) = (frame.line, source) {
            let doubt = if source.newer_than_program { "    (the file has changed since)" } else { "" };
            self.line(&format!("  {line:>5} | {}{doubt}", source.text.replace('\t', " ")));
        }
    }
}
