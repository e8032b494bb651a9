//! A position in a code object to its line. CPython has had three formats for that table.

/// None for an instruction that has no line. `position` is what the frame holds: `f_lasti` up to 3.10,
/// and then the distance in bytes from the start of the bytecode.
pub fn line_at(minor: u8, table: &[u8], first_line: u32, position: i32) -> Option<u32> {
    let position = i64::from(position);
    let distance = match minor {
        // The frame has not started.
        _ if (-2..0).contains(&position) => 0,
        _ if position < 0 => return None,
        ..=9 => by_starts(table, position),
        10 => by_ranges(table, position * 2)?,
        _ => by_locations(table, position / 2)?,
    };
    u32::try_from(i64::from(first_line) + distance).ok().filter(|&line| line > 0)
}

/// Pairs of the bytes up to the next line's start, and the change of line.
fn by_starts(table: &[u8], offset: i64) -> i64 {
    let mut start = 0;
    let passed = table.as_chunks().0.iter().take_while(|&&[bytes, _]| {
        start += i64::from(bytes);
        start <= offset
    });
    passed.map(|&[_, change]| i64::from(change as i8)).sum()
}

/// Pairs of a range's length in bytes, and its change of line.
fn by_ranges(table: &[u8], offset: i64) -> Option<i64> {
    let (mut end, mut distance) = (0, 0);
    for &[bytes, change] in table.as_chunks().0 {
        let change = Some(change as i8).filter(|&change| change != i8::MIN);
        (end, distance) = (end + i64::from(bytes), distance + change.map_or(0, i64::from));
        if offset < end {
            return change.map(|_| distance);
        }
    }
    None
}

/// Entries of varying length. Only the first byte of each has its top bit set.
fn by_locations(table: &[u8], instruction: i64) -> Option<i64> {
    let (mut end, mut distance) = (0, 0);
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let (&first, rest) = entry.split_first()?;
        let change = match first >> 3 & 15 {
            ..=9 => Some(0),
            form @ 10..=12 => Some(i64::from(form - 10)),
            13 | 14 => Some(signed_number(rest)?),
            _ => None,
        };
        (end, distance) = (end + i64::from(first & 7) + 1, distance + change.unwrap_or(0));
        if instruction < end {
            return change.map(|_| distance);
        }
    }
    None
}

/// Six bits a byte, the lowest first, with the sign in the lowest of all.
fn signed_number(bytes: &[u8]) -> Option<i64> {
    let last = bytes.iter().take(6).position(|byte| byte & 0x40 == 0)?;
    let number = bytes[..=last].iter().rfold(0, |number, byte| number << 6 | i64::from(byte & 0x3F));
    Some(if number & 1 == 0 { number >> 1 } else { -(number >> 1) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instruction_without_a_line_or_beyond_the_table_has_none() {
        let lines = |minor, table: &[u8], step| [0, 1, 2, 3].map(|index| line_at(minor, table, 100, index * step));
        assert_eq!(lines(10, &[2, 1, 2, 0x80, 0, 127, 2, 3], 1), [Some(101), None, Some(231), None]);
        assert_eq!(lines(12, &[0xD8, 1, 2, 0xF8, 0xE8, 0x43, 2], 2), [Some(101), None, Some(36), None]);
    }
}
