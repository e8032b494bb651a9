//! A fuzz harness that decodes arbitrary bytes as each of libproc's answers.

use super::records::{self, Record};
use crate::fuzz::Harness;

pub const LIBPROC: Harness = Harness { name: "libproc", samples, read };

fn samples() -> Vec<Vec<u8>> {
    [1, 2].map(|number: u32| number.to_le_bytes().repeat(400)).into()
}

fn read(bytes: &[u8]) -> bool {
    let _ = (records::command(bytes), records::descriptor_numbers(bytes));
    let record = Record(bytes.to_vec());
    let _ = (records::status(&record, 0), records::short_status(&record, 0), records::region(&record));
    let _ = (records::identity(&record), records::footprint(&record), records::processor_ticks(&record));
    let [_, file, socket, ..] = std::array::from_fn::<_, 12, _>(|kind| records::description(kind as u32, &record));
    for description in file.iter().chain(&socket) {
        let _ = records::reading(&record, description);
    }
    file.is_some()
}
