// Tells fdtrace which connections are in use, where the system cannot. macOS counts no socket's traffic, and Linux only
// that of TCP. libuv's handles count their bytes anyway, so a timer compares those, and reads and writes cost no more.
'use strict';

const { clearInterval, setInterval } = require('node:timers');
const journal = require('./journal.cjs');
const { now } = require('./stacks.cjs');
const { ignoringErrors } = require('./wrap.cjs');

const INTERVAL_MS = 1000;
/** Even a connection that is then forgotten is used at first, so counting starts only after this long. */
const SETUP_MS = 250;

/** @type {Map<import('./journal.cjs').Note, {handle: WeakRef<any>, bytes?: number}>} */
const watched = new Map();
/** @type {NodeJS.Timeout | undefined} The timer runs only while there is a connection to track. */
let timer;

function compareCounters() {
  const newestCounted = now() - SETUP_MS;
  const used = [];
  for (const [note, entry] of watched) {
    const handle = entry.handle.deref();
    if (note.end || !(handle?.fd >= 0)) {
      watched.delete(note);
    } else if (note.at <= newestCounted) {
      const bytes = handle.bytesRead + handle.bytesWritten;
      if (bytes > (entry.bytes ?? Infinity)) used.push(note.id);
      entry.bytes = bytes;
    }
  }
  if (used.length > 0) journal.recordTraffic(used);
  if (watched.size === 0) {
    clearInterval(timer);
    timer = undefined;
  }
}

/**
 * Watches the counters of a libuv handle until its note ends.
 * @param {import('./journal.cjs').Note | undefined} note
 * @param {any} handle
 */
function track(note, handle) {
  if (!note || !('bytesRead' in handle)) return;
  const isTcp = 'setNoDelay' in handle;
  if (isTcp && process.platform === 'linux') return;
  watched.set(note, { handle: new WeakRef(handle) });
  timer ??= setInterval(() => ignoringErrors(compareCounters), INTERVAL_MS).unref();
}

module.exports = { track };
