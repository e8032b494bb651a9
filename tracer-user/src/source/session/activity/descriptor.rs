//! Works out from successive readings of one descriptor when the program last used it.

use std::sync::Arc;
use std::time::Duration;

use crate::event::{Description, Kind, Protocol, Time};
use crate::os::{Reading, Traffic};

/// An offset does not say when it moved. A file is left alone for this long, so that the reading or writing for which
/// it was opened does not pass for a later use.
const FILE_SETUP_TIME: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct SampledDescriptor {
    pub description: Arc<Description>,
    pub since: Time,
    /// Whether the descriptor may count against a site. Each use of such a one is worth an event.
    pub is_member: bool,
    /// Whether it is older than the trace, and has not been seen in use yet. Its first use is worth an event, because
    /// that tells a busy server's connections from a pile of forgotten ones.
    pub awaits_first_use: bool,
    /// Whether it was made by `dup`, and so shares its offset with another.
    pub is_copy: bool,
    pub last_used: Option<Time>,
    pub unread_bytes: u64,
    /// Whether the ledger lacks the two fields above.
    pub is_unreported: bool,
    /// Whether the latest reading showed a use.
    is_busy: bool,
    /// The latest reading, and its time.
    previous: Option<(Time, Reading)>,
}

impl SampledDescriptor {
    pub fn new(description: Arc<Description>, since: Time) -> Self {
        Self {
            description,
            since,
            is_member: false,
            awaits_first_use: false,
            is_copy: false,
            last_used: None,
            unread_bytes: 0,
            is_unreported: false,
            is_busy: false,
            previous: None,
        }
    }

    pub fn is_socket(&self) -> bool {
        self.description.kind == Kind::Socket
    }

    pub fn has_unix_client(&self) -> bool {
        self.description.socket.as_ref().is_some_and(|socket| socket.protocol == Protocol::Unix && socket.accepted)
    }

    /// Whether a reading at `now` could show anything of interest.
    pub fn is_worth_reading(&self, now: Time) -> bool {
        match self.description.protocol() {
            Some(Protocol::Tcp) => true,
            Some(_) => self.is_member || self.has_unix_client(),
            None => self.description.kind == Kind::File && self.since + FILE_SETUP_TIME <= now,
        }
    }

    /// Takes a reading from `now`, and returns the time of the use that it shows, if any.
    /// `shutdown` is when the program was told to end, if it has been.
    pub fn take_reading(&mut self, reading: Reading, now: Time, shutdown: Option<Time>) -> Option<Time> {
        let previous = self.previous;
        let used_at = match (reading, previous) {
            (Reading::File { offset, .. }, Some((_, Reading::File { offset: earlier, .. }))) => {
                (offset != earlier).then_some(now)
            }
            (Reading::File { .. }, _) => None,
            (Reading::Socket { traffic: Some(traffic), unread_bytes, .. }, _) => {
                self.set_unread(unread_bytes);
                self.use_in_traffic(traffic, unread_bytes, now)
            }
            // A connection that has been reset has lost its counters, and what they last showed stands.
            (Reading::Socket { .. }, Some((_, Reading::Socket { traffic: Some(_), .. }))) => return None,
            (Reading::Socket { unread_bytes, .. }, _) => {
                // Without counters, only a queue that stays from one sample to the next shows that nobody reads it.
                let is_stuck = matches!(previous, Some((_, Reading::Socket { unread_bytes: earlier, .. }))
                    if (1..=unread_bytes).contains(&earlier));
                self.set_unread(if is_stuck { unread_bytes } else { 0 });
                None
            }
        };
        self.previous = Some((now, reading));
        // A program that shuts down may say goodbye on every connection that it had forgotten.
        let is_after_end = |time: &Time| shutdown.is_some_and(|end| *time > end);
        let used_at = used_at.filter(|time| self.is_busy || previous.is_none() || !is_after_end(time));
        self.is_busy = used_at.is_some();
        used_at
    }

    fn use_in_traffic(&mut self, traffic: Traffic, unread_bytes: u64, now: Time) -> Option<Time> {
        let (earliest, earlier) = match self.previous {
            Some((time, Reading::Socket { traffic: Some(earlier), .. })) => (Some(time), earlier),
            _ => (None, Traffic::default()),
        };
        // The first counters are news even if they are zero, since they show that the connection is silent.
        self.is_unreported |= earliest.is_none();
        let sent = (traffic.written_bytes > earlier.written_bytes).then_some(traffic.since_sent);
        // If data is waiting, then the latest to arrive has not been read, and only an earlier reading dates the rest.
        let is_read_dated = unread_bytes == 0 || earliest.is_some();
        let read = (traffic.read_bytes > earlier.read_bytes && is_read_dated).then_some(traffic.since_received);
        let idle = sent.into_iter().chain(read).min()?;
        Some(now.saturating_sub(idle).max(earliest.unwrap_or_default()))
    }

    fn set_unread(&mut self, bytes: u64) {
        self.is_unreported |= std::mem::replace(&mut self.unread_bytes, bytes) != bytes;
    }

    pub fn record_use(&mut self, at: Time) {
        self.last_used = self.last_used.max(Some(at));
        self.is_unreported = true;
    }

    /// The descriptor may have moved to another site, where the ledger knows nothing of its use.
    pub fn mark_site_changed(&mut self) {
        let has_counters = matches!(self.previous, Some((_, Reading::Socket { traffic: Some(_), .. })));
        self.is_member = true;
        self.is_unreported |= has_counters || self.last_used.is_some() || self.unread_bytes > 0;
    }

    /// Returns the description with the TCP state or the deleted size of `reading`, if that differs.
    pub fn described_by(&self, reading: Reading) -> Option<Description> {
        let known = &*self.description;
        match (reading, &known.socket) {
            (Reading::File { deleted_bytes, .. }, _) if deleted_bytes != known.deleted_bytes => {
                Some(Description { deleted_bytes, ..known.clone() })
            }
            (Reading::Socket { state: Some(state), .. }, Some(socket)) if socket.state != Some(state) => {
                let mut socket = socket.clone();
                socket.state = Some(state);
                Some(Description { socket: Some(socket), ..known.clone() })
            }
            _ => None,
        }
    }
}
