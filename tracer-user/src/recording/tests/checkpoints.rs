//! Saving, restoring, migrating and refusing checkpoints.

use serde_json::{Value, json};

use super::{EVERY_FACT, recording_of, refusal, saved_checkpoint, state};
use crate::event::Gap;
use crate::ledger::{Ledger, model};
use crate::recording::samples::{self, ledger, round_trip};

const VERSION_1: &str = "1-every-fact-checkpoint.gz";

#[test]
fn a_checkpoint_of_every_fact_restores_the_ledger() {
    let original = ledger(samples::bytes(EVERY_FACT)).unwrap();
    assert_eq!((state(&round_trip(&original)), original.now.as_millis()), (state(&original), 1600));
}

#[test]
fn a_restored_ledger_goes_on_like_the_original() {
    for seed in 0..25 {
        let uninterrupted = model::check(seed, |ledger| ledger);
        let restored = model::check(seed, |ledger| round_trip(&ledger));
        assert!(state(&restored) == state(&uninterrupted), "seed {seed}");
    }
}

#[test]
fn a_restored_ledger_compacts_like_the_original() {
    let events = model::churn::among_random_events(1, 1500);
    let mut uninterrupted = Ledger::default();
    let mut restored = Ledger::default();
    for (index, event) in events.iter().enumerate() {
        uninterrupted.apply(event.clone());
        restored.apply(event.clone());
        if index % 4999 == 0 {
            restored = round_trip(&restored);
        }
    }
    assert!(state(&round_trip(&restored)) == state(&uninterrupted));
}

#[test]
fn a_checkpoint_of_version_1_loses_nothing() {
    for name in [VERSION_1, "1-capped.gz"] {
        let mut expected = saved_checkpoint(name);
        let migrated = state(&ledger(recording_of(1, &expected)).unwrap());

        let notes = expected["gaps"].as_object_mut().unwrap().remove("notes").unwrap();
        expected["gaps"]["others"] = notes.as_array().unwrap().iter().map(|note| json!({ "other": note })).collect();
        for instance in expected["tables"]["watches"]["instances"].as_object_mut().unwrap().values_mut() {
            instance.as_object_mut().unwrap().remove("descriptors").unwrap();
        }
        for calls in expected["failures"]["failures"].as_array_mut().unwrap() {
            assert_eq!(calls.as_object_mut().unwrap().remove("first_close"), Some(Value::Null));
        }
        assert!(migrated == expected, "{name}");
    }
}

#[test]
fn the_migration_mends_what_version_1_did_not_promise() {
    let mut checkpoint = saved_checkpoint(VERSION_1);
    let expected = state(&ledger(recording_of(1, &checkpoint)).unwrap());
    let site = &mut checkpoint["sites"]["sites"][0];
    site["stacks"][0]["closed"] = json!(0);
    site["history"]["decline"].as_array_mut().unwrap().reverse();
    checkpoint["tables"]["watches"]["instances"]["0"] = json!({ "descriptors": 1, "watches": {} });

    let migrated = ledger(recording_of(1, &checkpoint)).unwrap();
    assert_eq!(state(&migrated), expected);
    assert!(matches!(&migrated.gaps.notes[..], [Gap::Other(note)] if note.starts_with("This recording is composed")));
    assert!(refusal(recording_of(2, &checkpoint)).contains("contradict each other"));
}

#[test]
fn a_contradiction_is_refused_by_name() {
    let valid = state(&ledger(samples::bytes(VERSION_1)).unwrap());
    let edits: [(&str, Value, &str); 14] = [
        ("/now/secs", json!(u64::MAX), "a time is too late"),
        ("/gaps/events_lost", json!(u64::MAX), "a count is too large"),
        ("/sites/folded", json!([]), "a stack is missing"),
        ("/sites/sites/0/identity", json!("Watch a"), "named for another resource"),
        ("/sites/sites/0/stacks/0/closed", json!(3), "do not match what is open"),
        ("/sites/sites/0/stacks/0/lifetimes/counts/96", json!(u64::MAX), "a count is too large"),
        ("/sites/sites/0/history/peak", json!(0), "history does not match"),
        ("/sites/sites/0/history/decline/0/secs", json!(9), "out of order"),
        ("/sites/sites/0/history/counts/doublings", json!(64), "a timeline is too long"),
        ("/processes/present/10/pid", json!(11), "two pids"),
        ("/processes/present/12/spawn/charge/site", json!(0), "holds another resource"),
        ("/tables/tables/1/entries/5/origin/opened/stack", json!(1), "a stack of a site is missing"),
        ("/tables/tables/3/entries/4/origin/inherited/site", json!(99), "a site is missing"),
        ("/tables/tables/1/entries/3/instance", json!(2), "inotify instances"),
    ];
    for (pointer, value, reason) in edits {
        let mut checkpoint = valid.clone();
        *checkpoint.pointer_mut(pointer).expect(pointer) = value;
        let error = refusal(recording_of(2, &checkpoint));
        assert!(error.contains(reason) && error.contains("unless it was edited"), "{pointer}: {error}");
    }
}

#[test]
fn the_saved_checkpoint_of_version_2_holds_what_its_events_lead_to() {
    let restored = ledger(samples::bytes("2-every-fact-checkpoint.gz")).unwrap();
    let replayed = ledger(samples::bytes("2-every-fact.jsonl")).unwrap();
    // The sample does not say that its restart has retired the stacks, which only lets them be dropped later.
    let mut expected = state(&without_closed_descriptors(replayed));
    expected["sites"].as_object_mut().unwrap().remove("retired_stack_ids").unwrap();
    // Nor does it say which process made each release.
    for site in expected["sites"]["sites"].as_array_mut().unwrap() {
        site["history"].as_object_mut().unwrap().remove("decline_holders");
    }
    assert_eq!(state(&without_closed_descriptors(restored)), expected);
}

/// Of a descriptor that has been closed, the saved checkpoint knows only where. This drops the rest.
fn without_closed_descriptors(original: Ledger) -> Ledger {
    let mut checkpoint = state(&original);
    let saved_failures = checkpoint["failures"]["failures"].as_array_mut().unwrap();
    for (saved, calls) in saved_failures.iter_mut().zip(original.failures.all()) {
        let close_stack = calls.closed_before.as_ref().and_then(|closed| closed.close_stack.as_ref());
        saved["first_close"] = json!(close_stack.and_then(|stack| stack.blamed()));
        saved["closed_before"] = Value::Null;
    }
    for table in checkpoint["tables"]["tables"].as_object_mut().unwrap().values_mut() {
        for change in table["last_closes"].as_object_mut().unwrap().values_mut() {
            change.as_object_mut().unwrap().retain(|key, _| ["at", "was_open", "stack"].contains(&key.as_str()));
        }
    }
    ledger(recording_of(2, &checkpoint)).unwrap()
}

#[test]
fn the_opener_of_a_closed_descriptor_must_be_among_the_stacks() {
    let mut checkpoint = state(&ledger(samples::bytes(EVERY_FACT)).unwrap());
    let changes = checkpoint["tables"]["tables"]["1"]["last_closes"].as_object_mut().unwrap();
    changes.values_mut().next().unwrap()["open_stack"] = json!(99);
    assert!(refusal(recording_of(2, &checkpoint)).contains("a stack is missing"));
}
