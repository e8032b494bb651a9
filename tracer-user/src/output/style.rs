//! How much is shown, and how paths and frames are written.

use super::phrases::shortened;
use crate::event::Frame;

/// A longer line is a bundle's, where only the column tells one call from another.
const WIDEST_LINE: u32 = 160;
const LONGEST_FUNCTION: usize = 70;

#[derive(Clone, Default)]
pub struct Style {
    /// Show every site, stack and failure.
    pub all: bool,
    /// The output is a terminal, and `NO_COLOR` is not set.
    pub has_colour: bool,
    /// Paths below these are shortened.
    pub working_directory: Option<String>,
    pub home: Option<String>,
}

impl Style {
    pub fn in_full(&self) -> Self {
        Self { all: true, ..self.clone() }
    }

    pub fn path(&self, path: &str) -> String {
        let below = |directory: &Option<String>| {
            path.strip_prefix(directory.as_deref()?)?.strip_prefix('/').filter(|rest| !rest.is_empty())
        };
        match (below(&self.working_directory), below(&self.home)) {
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
            _ if frame.function.is_some() => "(line unknown)".to_owned(),
            _ => "unknown code".to_owned(),
        };
        let function = frame.function.as_ref().map(|function| format!("{}  ", shortened(function, LONGEST_FUNCTION)));
        format!(
            "{}{place}{}",
            function.unwrap_or_default(),
            if frame.approximate && (frame.line.is_some() || frame.offset.is_some()) { " (approximate)" } else { "" }
        )
    }
}
