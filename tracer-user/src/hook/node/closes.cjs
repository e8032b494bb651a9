// Remembers who last closed each descriptor number, so that a second close can be reported together with the first.
'use strict';

const { fstatSync } = require('node:fs');
const { setTimeout } = require('node:timers');
const descriptors = require('./descriptors.cjs');
const journal = require('./journal.cjs');
const { COLLECTOR, stackOf, takeTrace } = require('./stacks.cjs');
const { ignoringErrors } = require('./wrap.cjs');

/** @typedef {import('./journal.cjs').Note} Note */
/** @typedef {import('./stacks.cjs').Stack} Stack */

/**
 * One close. Nearly none is needed again, so its `trace` is turned into a `stack` only when it is.
 * @typedef {object} Close
 * @property {ReturnType<typeof takeTrace>} [trace]
 * @property {Stack} [stack]
 * @property {Note} [note] The note on what it closed.
 * @property {boolean} wasNumberReused Whether other code had opened and closed the number before.
 */

/** A trace keeps the functions and receivers of its frames from being collected, so it is kept for at most this long. */
const MAX_TRACE_AGE_MS = 250;

/** @type {Map<unknown, Close>} */
const lastByNumber = new Map();
/** @type {Set<Close>} Those of them that still have a trace. */
const unresolved = new Set();

/** @param {Close} close */
function stackOfClose(close) {
  const { trace } = close;
  if (trace) close.stack = ignoringErrors(() => stackOf(trace));
  close.trace = undefined;
  return close.stack;
}

function resolveAll() {
  unresolved.forEach(stackOfClose);
  unresolved.clear();
}

/**
 * @param {unknown} fd
 * @param {Close} close
 */
function remember(fd, close) {
  const earlier = lastByNumber.get(fd);
  close.wasNumberReused =
    earlier !== undefined && (earlier.wasNumberReused || earlier.note?.stack !== close.note?.stack);
  lastByNumber.set(fd, close);
  if (close.trace && unresolved.size === 0) setTimeout(resolveAll, MAX_TRACE_AGE_MS).unref();
  if (earlier) unresolved.delete(earlier);
  if (close.trace) unresolved.add(close);
}

/**
 * @param {Close} close
 * @param {Close | undefined} first
 * @param {unknown} error
 */
function recordFailure(close, first, error) {
  const stack = stackOfClose(close);
  const before = first && {
    closer: stackOfClose(first),
    opener: first.note?.stack,
    path: first.note?.path,
    wasNumberReused: first.wasNumberReused,
  };
  journal.recordFailure(stack && { stack }, 'close', error, before);
}

/**
 * Notes that the application is about to close `fd`. Returns the function to call with the error, or with none.
 * @param {unknown} fd
 * @param {Stack} [stack] The call that is responsible, if that is not the present one.
 * @returns {(error?: any) => void}
 */
function closing(fd, stack) {
  /** @type {Close} */
  const close = { stack, trace: stack ? undefined : takeTrace(), note: descriptors.closed(fd), wasNumberReused: false };
  if (close.note) close.note.wasClosed = true;
  // Two closes can be on the thread pool at once, so the one that had a note to end counts as the first from now on.
  const first = close.note ? undefined : lastByNumber.get(fd);
  if (close.note) remember(fd, close);
  return (error) => {
    if (error) recordFailure(close, error.code === 'EBADF' ? first : undefined, error);
    else if (!close.note && !descriptors.noteOn(fd)) remember(fd, close);
  };
}

/**
 * Notes that the garbage collector has closed `fd`.
 * @param {number} fd
 * @param {Note} note
 */
function collected(fd, note) {
  remember(fd, { stack: COLLECTOR, note, wasNumberReused: false });
}

/** If the collector finds a `FileHandle` whose descriptor other code has closed, Node throws an error that names the number. */
function install() {
  process.on('uncaughtExceptionMonitor', (/** @type {NodeJS.ErrnoException} */ error) => {
    ignoringErrors(() => {
      const fd = /Closing file descriptor (\d+) on garbage collection failed/.exec(error.message)?.[1];
      if (!fd) return;
      // Node 20 still has that error pending here, and throws it from the next native call.
      ignoringErrors(() => fstatSync(Number(fd)));
      recordFailure({ stack: COLLECTOR, wasNumberReused: false }, lastByNumber.get(Number(fd)), error);
    });
  });
}

module.exports = { closing, collected, install };
