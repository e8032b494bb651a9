//! Adds pairs to their site and their table. A pair is an open and its close that the probes have only counted.

use std::sync::Arc;

use super::sites::Subject;
use super::{Ledger, Table, bounds};
use crate::event::{Cleanup, Description, Pairs, Time};

impl Ledger {
    pub(super) fn add_pairs(&mut self, pairs: &Pairs, at: Time) {
        let is_collected = self.sites.stacks.cleanup(pairs.close_stack) == Some(Cleanup::Collector);
        let holder = pairs.table.and_then(|id| self.tables.get(id)).map(Table::holder);
        let site = self.sites.add_pairs(pairs.open_stack, bounds::event_count(pairs.count), is_collected, holder, at);
        // A pair has no path. So the site's latest file that was sent in full stands for the files of its pairs.
        let sample = match &self.sites.all()[site.0].last_subject {
            Some(Subject::Descriptor(description)) => description.clone(),
            _ => Arc::<Description>::default(),
        };
        self.tables.close_pairs(pairs, &sample, at, &mut self.sites);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Attempt, Event, Fact, Frame, Kind, Stack, StackId, TableChange, TableListing};
    use crate::ledger::model::churn::{self, TABLE};
    use crate::ledger::{ClosedDescriptor, Site};

    const FD: i32 = 3;

    struct Trace {
        ledger: Ledger,
        /// These have the lines 0 to 3.
        stacks: [StackId; 4],
    }

    impl Trace {
        /// Stack 0 has opened one file and stack 1 has closed it, at 1 ms.
        fn new() -> Self {
            let definitions = [0, 1, 2, 3].map(|line| churn::stack(line, 9));
            let stacks = definitions.each_ref().map(|&(id, _)| id);
            let mut trace = Self { ledger: Ledger::default(), stacks };
            trace.apply(0, churn::start());
            definitions.into_iter().for_each(|(_, definition)| trace.apply(0, definition));
            trace.open_and_close(1, stacks[1]);
            trace
        }

        fn apply(&mut self, milliseconds: u64, fact: Fact) {
            self.ledger.apply(Event { at: Time::from_millis(milliseconds), fact });
        }

        fn open_and_close(&mut self, milliseconds: u64, closer: StackId) {
            let opened =
                TableChange::Opened { fd: FD, description: file(), copy_of: None, stack: Some(self.stacks[0]) };
            self.apply(milliseconds, Fact::Table(TABLE, opened));
            self.apply(milliseconds, churn::close(FD, closer));
        }

        /// Stack 0 opens and stack 2 closes, from 10 ms to 20 ms.
        fn add_pairs(&mut self, count: u64) {
            let [open_stack, _, close_stack, _] = self.stacks.map(Some);
            let last_closed_at = Time::from_millis(20);
            let pairs = Pairs { table: Some(TABLE), fd: FD, open_stack, close_stack, count, last_closed_at };
            self.apply(10, Fact::Paired(Box::new(pairs)));
        }

        /// Gives the line of the first close, and whether its file is known.
        fn close_again(&mut self) -> (Option<u32>, bool) {
            self.apply(50, churn::failure(self.stacks[3], Attempt::Close { table: TABLE, fd: FD }));
            let ClosedDescriptor { close_stack, description, .. } =
                self.ledger.failures.all()[0].closed_before.clone().unwrap();
            (close_stack.unwrap().frames[0].line, description.is_some())
        }

        fn site(&self) -> &Site {
            &self.ledger.sites.all()[0]
        }
    }

    fn file() -> Arc<Description> {
        Arc::new(Description { kind: Kind::File, path: "/a".into(), ..Description::default() })
    }

    #[test]
    fn pairs_count_as_their_events_would() {
        let mut counted = Trace::new();
        counted.add_pairs(100);
        let mut sent = Trace::new();
        (0..100).for_each(|_| sent.open_and_close(10, sent.stacks[2]));
        assert_eq!(format!("{:?}", counted.site()), format!("{:?}", sent.site()));
        assert_eq!(counted.site().stacks[0].closed, 101);
    }

    #[test]
    fn a_second_close_names_the_last_pair_but_no_file() {
        let mut trace = Trace::new();
        trace.add_pairs(5);
        assert_eq!(trace.close_again(), (Some(2), false));
    }

    #[test]
    fn a_collectors_own_use_of_the_number_does_not_hide_the_last_pair() {
        let mut trace = Trace::new();
        let stack = Stack { frames: vec![Frame { runtime: true, ..Frame::default() }], ..Stack::default() };
        trace.apply(30, Fact::Stack(StackId(1), Box::new(stack)));
        let description = Arc::new(Description { path: "/proc/meminfo".into(), ..Description::default() });
        trace.apply(30, Fact::Table(TABLE, TableChange::Opened { fd: FD, description, copy_of: None, stack: None }));
        trace.apply(30, churn::close(FD, StackId(1)));
        trace.add_pairs(5);
        assert_eq!(trace.close_again(), (Some(2), false));
    }

    #[test]
    fn pairs_close_what_the_attach_has_listed_but_not_a_later_open() {
        let mut listed = Trace::new();
        listed.apply(0, Fact::Table(TABLE, TableChange::Found { fd: FD, description: file() }));
        let mut opened = Trace::new();
        opened.apply(30, churn::open(FD, opened.stacks[0]));
        let after_pairs = |mut trace: Trace| {
            trace.add_pairs(5);
            (trace.ledger.tables.get(TABLE).unwrap().entries.len(), trace.site().history.peak)
        };
        assert_eq!([listed, opened].map(after_pairs), [(0, 1), (1, 1)]);
    }

    #[test]
    fn pairs_that_come_late_do_not_hide_a_later_close() {
        let mut trace = Trace::new();
        trace.open_and_close(30, trace.stacks[1]);
        trace.add_pairs(5);
        assert_eq!(trace.close_again(), (Some(1), true));
    }

    #[test]
    fn a_listing_that_caught_a_pair_open_corrects_nothing() {
        let mut trace = Trace::new();
        trace.add_pairs(5);
        let listing =
            TableListing { since: Time::from_millis(15), descriptors: [(FD, file())].into(), unsettled: vec![] };
        trace.apply(16, Fact::Table(TABLE, TableChange::Listed(Box::new(listing))));
        assert_eq!(
            (trace.ledger.gaps.corrected_descriptors, trace.ledger.tables.get(TABLE).unwrap().entries.len()),
            (0, 0)
        );
    }
}
