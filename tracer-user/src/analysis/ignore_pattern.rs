//! Parses and matches the patterns of `--ignore`.
//!
//! A pattern is text in which `*` stands for anything. It matches anywhere in a function's name, in a frame's
//! `file:line`, or in what a member refers to, but it neither starts nor ends within a word. The prefix `function:`,
//! `file:` or `target:` restricts it to one of the three.

use std::fmt;
use std::str::FromStr;

use crate::event::Frame;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Field {
    Function,
    File,
    /// The path, peer or command that a member refers to.
    Referent,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    as_typed: String,
    /// This is None if the pattern may match any field.
    field: Option<Field>,
    /// The literal text between the stars.
    parts: Vec<String>,
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(as_typed: &str) -> Result<Self, Self::Err> {
        let (field, text) = match as_typed.trim().split_once(':') {
            Some(("function", rest)) => (Some(Field::Function), rest.trim()),
            Some(("file", rest)) => (Some(Field::File), rest.trim()),
            Some(("target", rest)) => (Some(Field::Referent), rest.trim()),
            _ => (None, as_typed.trim()),
        };
        // A lone `/` is allowed, since it is the way to name every path and no peer.
        if text.trim_matches(['*', '.', '~', '/']).is_empty() && text != "/" {
            return Err("that would ignore everything: name a function, a file or what is opened");
        }
        // People copy paths from a report, which shortens them. Without the `~` or `.` they match the full path.
        let text = if text.starts_with("~/") || text.starts_with("./") { &text[1..] } else { text };
        Ok(Self { as_typed: as_typed.trim().into(), field, parts: text.split('*').map(Into::into).collect() })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_typed.fmt(formatter)
    }
}

impl Pattern {
    pub fn matches_frame(&self, frame: &Frame) -> bool {
        let place = match (&frame.file, frame.line) {
            (Some(file), Some(line)) => format!("{file}:{line}"),
            (file, _) => file.as_deref().or(frame.module.as_deref()).unwrap_or_default().to_owned(),
        };
        self.matches(Field::Function, frame.function.as_deref().unwrap_or_default())
            || self.matches(Field::File, &place)
    }

    pub fn matches_referent(&self, referent: &str) -> bool {
        self.matches(Field::Referent, referent)
    }

    /// Finds the parts one after another, each as early as possible.
    fn matches(&self, field: Field, text: &str) -> bool {
        if self.field.is_some_and(|only| only != field) {
            return false;
        }
        let mut position = 0;
        for (index, part) in self.parts.iter().enumerate() {
            let is_first = index == 0;
            let is_last = index + 1 == self.parts.len();
            let fits_at = |start: usize| {
                text.get(start..).is_some_and(|rest| rest.starts_with(part))
                    && !(is_first && is_within_word(text, start))
                    && !(is_last && is_within_word(text, start + part.len()))
            };
            let Some(start) = (position..=text.len()).find(|&start| fits_at(start)) else { return false };
            position = start + part.len();
        }
        true
    }
}

/// Whether the characters on both sides of the byte offset `at` belong to a word.
fn is_within_word(text: &str, at: usize) -> bool {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    text[..at].ends_with(is_word) && text[at..].starts_with(is_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_words_anywhere() {
        let path = "/home/a/skills/café/.venv/dialog.log";
        let matches = |pattern: &str| pattern.parse::<Pattern>().unwrap().matches_referent(path);
        for pattern in ["log", "*.log", ".venv", "dia*", "skills/*/.venv/", "~/skills", "café", "target: /home"] {
            assert!(matches(pattern), "{pattern}");
        }
        for pattern in ["alog", "dia", "caf", "Skills", "*.lo", "log*skills", "file:log", "function:log"] {
            assert!(!matches(pattern), "{pattern}");
        }
    }

    #[test]
    fn a_frame_is_matched_by_function_file_or_line() {
        let function = Some("Cache.warm".into());
        let file = Some("/app/src/store.js".into());
        let frame = Frame { function, file, line: Some(41), ..Frame::default() };
        let matches = |pattern: &str| pattern.parse::<Pattern>().unwrap().matches_frame(&frame);
        assert_eq!(["warm", "function:Cache", "./src/store.js", "store.js:41", "file:src"].map(matches), [true; 5]);
        assert_eq!(["store.js:4", "function:store", "file:warm", "target:warm"].map(matches), [false; 4]);
    }

    #[test]
    fn a_pattern_for_everything_is_refused() {
        for text in ["", " ", "*", "file:", "file:**", ".", "./", "~/", "./*"] {
            assert!(text.parse::<Pattern>().is_err(), "{text}");
        }
    }
}
