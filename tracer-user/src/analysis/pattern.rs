//! The patterns of `--ignore`.

use std::fmt;
use std::str::FromStr;

use crate::event::Frame;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Field {
    Function,
    File,
    Target,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    as_typed: String,
    /// None for any.
    field: Option<Field>,
    /// What lies between its stars.
    parts: Vec<String>,
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(as_typed: &str) -> Result<Self, Self::Err> {
        let (field, text) = match as_typed.trim().split_once(':') {
            Some(("function", rest)) => (Some(Field::Function), rest.trim()),
            Some(("file", rest)) => (Some(Field::File), rest.trim()),
            Some(("target", rest)) => (Some(Field::Target), rest.trim()),
            _ => (None, as_typed.trim()),
        };
        // A report shortens paths, and people copy from it.
        let text = if text.starts_with("~/") || text.starts_with("./") { &text[1..] } else { text };
        if text.trim_matches('*').is_empty() {
            return Err("that would ignore everything: name a function, a file or what is opened");
        }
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

    pub fn matches_target(&self, target: &str) -> bool {
        self.matches(Field::Target, target)
    }

    /// A match may lie anywhere in `text`, but neither starts nor ends within a word.
    fn matches(&self, field: Field, text: &str) -> bool {
        let is_word = |character: Option<char>| character.is_some_and(|it| it.is_alphanumeric() || it == '_');
        let is_edge = |at: usize| !(is_word(text[..at].chars().next_back()) && is_word(text[at..].chars().next()));
        let find = |from: usize, (index, part): (usize, &String)| {
            let (is_first, is_last) = (index == 0, index + 1 == self.parts.len());
            let starts = (from..=text.len()).filter(|&at| text.get(at..).is_some_and(|rest| rest.starts_with(&**part)));
            let mut ends = starts.filter(|&at| !is_first || is_edge(at)).map(|at| at + part.len());
            ends.find(|&end| !is_last || is_edge(end))
        };
        self.field.is_none_or(|only| only == field) && self.parts.iter().enumerate().try_fold(0, find).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_words_anywhere() {
        let path = "/home/a/skills/café/.venv/dialog.log";
        let matches = |pattern: &str| pattern.parse::<Pattern>().unwrap().matches_target(path);
        for pattern in ["log", "*.log", ".venv", "dia*", "skills/*/.venv/", "~/skills", "café", "target: /home"] {
            assert!(matches(pattern), "{pattern}");
        }
        for pattern in ["alog", "dia", "caf", "Skills", "*.lo", "log*skills", "file:log", "function:log"] {
            assert!(!matches(pattern), "{pattern}");
        }
    }

    #[test]
    fn a_frame_is_matched_by_function_file_or_line() {
        let (function, file) = (Some("Cache.warm".into()), Some("/app/src/store.js".into()));
        let frame = Frame { function, file, line: Some(41), ..Frame::default() };
        let matches = |pattern: &str| pattern.parse::<Pattern>().unwrap().matches_frame(&frame);
        assert_eq!(["warm", "function:Cache", "./src/store.js", "store.js:41", "file:src"].map(matches), [true; 5]);
        assert_eq!(["store.js:4", "function:store", "file:warm", "target:warm"].map(matches), [false; 4]);
    }

    #[test]
    fn a_pattern_for_everything_is_refused() {
        assert_eq!(["", " ", "*", "file:", "file:**"].map(|text| text.parse::<Pattern>().is_err()), [true; 5]);
    }
}
