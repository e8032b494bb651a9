//! Keeps text from the target from steering a terminal.

use std::fmt::Write;

/// Control characters, and those that reorder or break lines.
pub fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out every active character.
pub fn inert(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        let _ = match character {
            _ if !is_active(character) => plain.write_char(character),
            '\n' | '\r' | '\t' => write!(plain, "{}", character.escape_default()),
            _ if character.is_ascii() => write!(plain, "\\x{:02x}", character as u32),
            _ => write!(plain, "{}", character.escape_unicode()),
        };
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn active_characters_are_spelled_out_and_others_kept() {
        assert_eq!(inert("\x1b[2Ja\nb\x7f\u{9b}\u{202e}é 日本"), r"\x1b[2Ja\nb\x7f\u{9b}\u{202e}é 日本");
    }
}
