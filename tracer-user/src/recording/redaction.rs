//! Takes arguments, source text and the names of home directories out of events, ledgers and reports.
//!
//! It works on their JSON, so that no string of any of them can be overlooked.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::event::{Fact, TableChange, Text};

/// The fields that hold command lines.
const COMMANDS: [&str; 5] = ["command", "spawner_command", "receiver", "chain", "lost_ancestors"];
const SOURCE_TEXT: [&str; 2] = ["excerpt", "source"];
/// The name of a module can be its whole source.
const INLINE_MODULES: [&str; 2] = ["data:text/", "data:application/"];
const PARENTS_OF_HOMES: [&str; 2] = ["/home/", "/Users/"];
/// Where those can lie. Elsewhere, `home` is just a directory.
const MOUNTS: [&str; 7] = ["", "var", "usr", "export", "host", "mnt/c", "System/Volumes/Data"];
const NAME: &str = "USER";

#[derive(Clone)]
pub struct Redaction {
    /// The user's own, which may lie anywhere.
    home: Option<String>,
}

impl Redaction {
    pub fn new(home: Option<&str>) -> Self {
        let home = home.map(|home| home.trim_end_matches('/'));
        let is_special = |home: &&str| *home != "/root" && home.len() > 1 && hide_usual_homes(home) == *home;
        Self { home: home.filter(is_special).map(Into::into) }
    }

    pub fn of<T: Serialize + DeserializeOwned>(&self, original: &T) -> T {
        let mut value = serde_json::to_value(original).expect("all keys are strings or numbers");
        self.visit(&mut value, "");
        serde_json::from_value(value).expect("only strings and optional fields have changed")
    }

    pub(super) fn of_fact(&self, fact: Fact) -> Fact {
        // The frequent ones are spared the detour.
        match &fact {
            Fact::Tick | Fact::Table(_, TableChange::Closed { .. }) => fact,
            Fact::Table(_, TableChange::Opened { description: it, .. })
                if it.socket.is_none() && self.text(&it.path) == *it.path =>
            {
                fact
            }
            _ => self.of(&fact),
        }
    }

    fn visit(&self, value: &mut Value, key: &str) {
        match value {
            _ if SOURCE_TEXT.contains(&key) => *value = Value::Null,
            Value::String(text) if COMMANDS.contains(&key) => *text = Text::from(self.text(text)).program().to_string(),
            Value::String(text) => *text = self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.visit(item, key)),
            Value::Object(fields) => {
                let names_command = fields.get("kind").is_some_and(|kind| kind == "command");
                for (key, field) in fields {
                    self.visit(field, if names_command && key == "name" { COMMANDS[0] } else { key });
                }
            }
            _ => {}
        }
    }

    pub fn text(&self, text: &str) -> String {
        let text = match INLINE_MODULES.iter().filter_map(|start| text.find(start)).min() {
            Some(start) => &text[..start + "data:".len()],
            None => text,
        };
        let Some(home) = &self.home else { return hide_usual_homes(text) };
        let is_home = |before: &str, after: &str| starts_path(before) && after.chars().next().is_none_or(ends_name);
        hide_usual_homes(&replace(text, home, |before, after| {
            is_home(before, after).then(|| (format!("/home/{NAME}"), 0))
        }))
    }
}

fn hide_usual_homes(text: &str) -> String {
    PARENTS_OF_HOMES.iter().fold(text.to_owned(), |text, parent| {
        replace(&text, parent, |before, after| {
            let name = after.split(ends_name).next().unwrap_or_default();
            (starts_path(before) && !name.is_empty()).then(|| (format!("{parent}{NAME}"), name.len()))
        })
    })
}

/// `decide` sees the text on both sides of a match. It gives the replacement, and how many more bytes go.
fn replace(text: &str, wanted: &str, decide: impl Fn(&str, &str) -> Option<(String, usize)>) -> String {
    let (mut result, mut copied) = (String::new(), 0);
    for (start, _) in text.match_indices(wanted) {
        let end = start + wanted.len();
        if let Some((replacement, more)) = decide(&text[..start], &text[end..]).filter(|_| start >= copied) {
            result.extend([&text[copied..start], &replacement]);
            copied = end + more;
        }
    }
    result + &text[copied..]
}

/// Whether a path that follows `before` starts at the root.
fn starts_path(before: &str) -> bool {
    let word = before.rsplit(char::is_whitespace).next().unwrap_or_default();
    let (lead, directories) = word.split_once('/').unwrap_or((word, ""));
    !lead.ends_with(char::is_alphanumeric) && MOUNTS.contains(&directories.trim_matches('/'))
}

fn ends_name(character: char) -> bool {
    character.is_whitespace() || "/:,;\"'`)".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn homes_lose_their_names_wherever_they_are_mentioned() {
        for (text, expected) in [
            ("/home/ann.b/a.js", "/home/USER/a.js"),
            ("/Users/ann", "/Users/USER"),
            ("file:///var/home/ann/a.mjs", "file:///var/home/USER/a.mjs"),
            ("unix to @/home/ann/s, and /Users/bob/t", "unix to @/home/USER/s, and /Users/USER/t"),
            ("The map of /srv/people/ann/a.js is broken.", "The map of /home/USER/a.js is broken."),
            ("Descriptor data:text/javascript,let key = 1:1:5", "Descriptor data:"),
        ] {
            assert_eq!(Redaction::new(Some("/srv/people/ann/")).text(text), expected);
        }
    }

    #[test]
    fn what_only_looks_like_a_home_stays() {
        for text in ["/app/src/home/index.js", "src/home/index.js", "/home/", "/srv/people/anna/a", "/root/a"] {
            assert_eq!(Redaction::new(Some("/srv/people/ann")).text(text), text);
        }
        assert_eq!(Redaction::new(Some("/")).text("/etc/hosts"), "/etc/hosts");
    }
}
