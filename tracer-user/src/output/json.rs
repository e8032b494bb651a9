//! A report or a diff as JSON.

use std::fmt::Write;

use super::inert::is_active;

pub fn render(report: &impl serde::Serialize) -> String {
    let json = serde_json::to_string_pretty(report).expect("the report has only strings for keys") + "\n";
    // JSON allows some active characters as they are, and reports do get printed to terminals.
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character >= '\x7f' && is_active(character) {
            let _ = write!(escaped, "\\u{:04x}", character as u32);
        } else {
            escaped.push(character);
        }
    }
    escaped
}
