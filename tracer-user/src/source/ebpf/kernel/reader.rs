//! The thread that empties the ring buffer into the translator, and passes the results on in batches.
//!
//! Waking this thread for each record would cost the traced process more than the probes do. For `POLL_WINDOW_NS` after
//! a record, the probes therefore send further ones without a wake-up, and this thread polls the ring. Only when that
//! window has passed without a record does it block until the kernel wakes it.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use aya::maps::{MapData, PerCpuArray};
use aya_log::EbpfLogger;
use fdtrace_ebpf::settings::{Counter, POLL_WINDOW_NS};
use nix::poll::{PollFd, PollFlags, poll};

use super::flush::Flusher;
use super::priority;
use super::ring::Ring;
use crate::event::Time;
use crate::os::clock::Clock;
use crate::source::ebpf::translate::{Item, Translator};

const RECORDS_PER_TURN: usize = 1024;
/// Each batch wakes the main thread, which costs more than a few events do. So a batch goes out only once it has this
/// many items, or after `BATCH_INTERVAL`.
const FULL_BATCH_ITEMS: usize = 512;
const BATCH_INTERVAL: Duration = Duration::from_millis(8);
/// The queue holds about a million events. Beyond that the ring fills, and the probes count what is lost.
const QUEUED_BATCHES: usize = 1024;
/// While the thread polls, it lets records gather for this long.
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// A record may be dated this much earlier than the one before it, so the polling goes on for this much longer.
const MAX_DISORDER: Duration = Duration::from_millis(10);
/// The thread blocks for at most this long, so that its batches show time passing even when nothing happens.
const MAX_WAIT_MILLISECONDS: u16 = 25;
/// Reading the probes' counters takes system calls, so it is not done for every batch.
const COUNTER_INTERVAL: Duration = Duration::from_millis(25);

/// What the probes write to.
pub struct ProbeOutputs {
    pub ring: Ring,
    pub flusher: Flusher,
    /// How often the probes have missed something, indexed by `Counter`.
    pub counters: PerCpuArray<MapData, u64>,
    /// The probes' debug messages, for `-v`.
    pub logger: EbpfLogger<&'static dyn log::Log>,
}

pub struct Batch {
    pub items: Vec<Item>,
    /// Everything that happened up to this time is in this batch or an earlier one.
    pub through: Time,
}

/// The receiving end of the thread's batches. Dropping this ends the thread.
pub struct Reader {
    batches: Receiver<Result<Batch>>,
    translator: Arc<Mutex<Translator>>,
}

impl Reader {
    pub fn start(outputs: ProbeOutputs, translator: Translator, clock: Clock) -> Result<Self> {
        let (sender, receiver) = sync_channel(QUEUED_BATCHES);
        let worker = Worker {
            outputs,
            clock,
            reported: [0; Counter::ALL.len()],
            counters_due: Time::ZERO,
            batch_due: Time::ZERO,
        };
        let translator = Arc::new(Mutex::new(translator));
        let shared = translator.clone();
        thread::Builder::new()
            .name("ring".into())
            .spawn(move || worker.run(&shared, &sender))
            .context("cannot start the thread that reads the probes")?;
        Ok(Self { batches: receiver, translator })
    }

    /// No record is translated until the result is dropped, so the caller has to be brief.
    pub fn pause(&self) -> MutexGuard<'_, Translator> {
        self.translator.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for the next batch. One comes at least thirty times a second, even if it is empty.
    pub fn receive(&self) -> Result<Batch> {
        self.batches.recv().context("the thread that reads the probes has failed: please report this as a bug")?
    }
}

struct Worker {
    outputs: ProbeOutputs,
    clock: Clock,
    /// The value of each counter when it was last read.
    reported: [u64; Counter::ALL.len()],
    counters_due: Time,
    batch_due: Time,
}

/// The outcome of one look at the ring.
struct Turn {
    batch: Option<Batch>,
    /// When the look began, if it has read all that there was.
    emptied: Option<Time>,
    /// The latest time of any record so far.
    latest: Time,
}

impl Worker {
    fn run(mut self, shared: &Mutex<Translator>, sender: &SyncSender<Result<Batch>>) {
        // Records are lost if this thread falls behind.
        priority::raise_for_this_thread();
        loop {
            // The lock is released before sending, which can block until the thread that wants the lock takes a batch.
            let turn = self.read(&mut shared.lock().unwrap_or_else(PoisonError::into_inner));
            let Turn { batch, emptied, latest } = match turn {
                Ok(turn) => turn,
                Err(error) => return drop(sender.send(Err(error))),
            };
            if batch.is_some_and(|batch| sender.send(Ok(batch)).is_err()) {
                return;
            }
            if let Some(emptied) = emptied {
                self.wait_for_records(emptied, latest);
            }
        }
    }

    fn read(&mut self, translator: &mut Translator) -> Result<Turn> {
        let began = self.clock.now();
        let ProbeOutputs { ring, flusher, .. } = &mut self.outputs;
        flusher.flush_if_due(ring, began)?;
        let is_empty = ring.read(RECORDS_PER_TURN, |record| translator.translate(record));
        let through = flusher.through(ring);
        if is_empty {
            translator.ring_emptied();
        }
        if began >= self.counters_due {
            self.counters_due = began + COUNTER_INTERVAL;
            self.report_counters(translator);
            translator.time_passed(through);
        }
        self.outputs.logger.flush();
        let batch = (began >= self.batch_due || translator.item_count() >= FULL_BATCH_ITEMS).then(|| {
            self.batch_due = began + BATCH_INTERVAL;
            Batch { items: translator.take_items(), through }
        });
        Ok(Turn { batch, emptied: is_empty.then_some(began), latest: translator.latest_time() })
    }

    /// `emptied` is the time up to which the ring is known to have been read, and `latest` that of its last record.
    fn wait_for_records(&self, emptied: Time, latest: Time) {
        let poll_until = latest + Duration::from_nanos(POLL_WINDOW_NS) + MAX_DISORDER;
        if emptied < poll_until {
            thread::sleep(POLL_INTERVAL);
        } else {
            // An interrupted wait only means that the ring is looked at sooner.
            let _ = poll(&mut [PollFd::new(self.outputs.ring.as_fd(), PollFlags::POLLIN)], MAX_WAIT_MILLISECONDS);
        }
    }

    fn report_counters(&mut self, translator: &mut Translator) {
        for counter in Counter::ALL {
            let Ok(per_cpu) = self.outputs.counters.get(&(counter as u32), 0) else { continue };
            let total: u64 = per_cpu.iter().sum();
            let increase = total.saturating_sub(self.reported[counter as usize]);
            self.reported[counter as usize] = total;
            if increase > 0 {
                translator.counter_rose(counter, increase);
            }
        }
    }
}
