//! Leaks through Rust's standard library.

struct Journal;

impl Journal {
    fn reopen(&self) {
        std::mem::forget(std::fs::File::create("journal.txt")); // @leak
        std::hint::black_box(self);
    }
}

fn main() {
    Journal.reopen(); // @caller
}
