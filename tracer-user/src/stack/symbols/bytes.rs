//! Shared bytes of a mapped file or a decompressed section.

use std::fs::File;
use std::ops::{Deref, Range};
use std::sync::{Arc, Once};
use std::{fmt, io};

use memmap2::Mmap;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

#[derive(Clone)]
pub struct Bytes {
    whole: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

pub type Reader = gimli::EndianReader<gimli::LittleEndian, Bytes>;

impl Bytes {
    pub fn new(whole: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { range: 0..whole.as_ref().len(), whole: Arc::new(whole) }
    }

    /// Maps the file, because debug information is large and little of it is read.
    pub fn map(file: &File) -> io::Result<Self> {
        survive_truncation();
        // SAFETY: the file's owner can change it under us. The parsers take any bytes, and a page
        // that has gone reads as zeros.
        Ok(Self::new(unsafe { Mmap::map(file) }?))
    }

    pub fn slice(&self, offset: u64, length: u64) -> Option<Self> {
        let start = self.range.start.checked_add(offset.try_into().ok()?)?;
        let end = start.checked_add(length.try_into().ok()?)?;
        (end <= self.range.end).then(|| Self { whole: self.whole.clone(), range: start..end })
    }

    pub fn reader(self) -> Reader {
        Reader::new(self, gimli::LittleEndian)
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Self::new([0u8; 0])
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.whole).as_ref()[self.range.clone()]
    }
}

impl fmt::Debug for Bytes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes", self.len())
    }
}

// SAFETY: the bytes lie behind the `Arc`, so moving a `Bytes` does not move them.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone shares the same `Arc`.
unsafe impl gimli::CloneStableDeref for Bytes {}

/// Copying a new build over a mapped file truncates it, and reading the lost pages raises SIGBUS.
fn survive_truncation() {
    extern "C" fn map_zeros(_: i32, information: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the kernel passes a valid `siginfo_t`, and the page that is replaced is unreadable.
        unsafe {
            let page_size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let page = (*information).si_addr().map_addr(|address| address & !(page_size - 1));
            let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            if (*information).si_code != libc::BUS_ADRERR
                || libc::mmap(page, page_size, libc::PROT_READ, flags, -1, 0) == libc::MAP_FAILED
            {
                libc::abort();
            }
        }
    }
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let action = SigAction::new(SigHandler::SigAction(map_zeros), SaFlags::SA_SIGINFO, SigSet::empty());
        // SAFETY: the handler makes only system calls.
        unsafe { sigaction(Signal::SIGBUS, &action) }.expect("SIGBUS can be handled");
    });
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_truncated_file_reads_as_zeros() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[7; 100_000]).unwrap();
        let bytes = Bytes::map(&file).unwrap();
        assert_eq!(bytes[90_000], 7);
        file.set_len(0).unwrap();
        assert_eq!(std::hint::black_box(&bytes)[90_000], 0);
    }

    #[test]
    fn a_slice_stays_inside_its_parent() {
        let middle = Bytes::new(*b"abcdef").slice(1, 3).unwrap();
        assert_eq!(&*middle.slice(1, 2).unwrap(), b"cd");
        assert!(middle.slice(1, 3).is_none() && middle.slice(u64::MAX, 2).is_none());
    }
}
