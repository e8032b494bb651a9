// Wraps node-pty and its forks, which open their terminals in native code. Some versions open more descriptors than
// they return.
'use strict';

const { closeSync, constants, openSync } = require('node:fs');
const { setTimeout } = require('node:timers');
const { captureCaller } = require('./callers.cjs');
const children = require('./children.cjs');
const descriptors = require('./descriptors.cjs');
const { lowestFreeNumbers, noteOpen, takenSince } = require('./free-numbers.cjs');
const journal = require('./journal.cjs');
const { beforeCallback, ignoringErrors, rethrow, wrap } = require('./wrap.cjs');

const MULTIPLEXER = '/dev/ptmx';
/** On macOS a new thread waits for the child on a kqueue, which it opens a moment later. */
const THREAD_START_MS = 50;

/** node-pty's errors do not say what went wrong. If there is no terminal or no descriptor left, this open does. */
function causeOfFailure() {
  try {
    closeSync(openSync(MULTIPLEXER, constants.O_RDWR | constants.O_NOCTTY));
    return { code: 'EUNKNOWN' };
  } catch (error) {
    return error;
  }
}

/** @type {import('./wrap.cjs').Trap} */
function trapTerminalOpen(original, self, args) {
  const origin = captureCaller();
  const freeBefore = lowestFreeNumbers();
  /** @param {string} only */
  const noteOthers = (only) => ignoringErrors(() => noteOpen(origin, takenSince(freeBefore), { only }));
  /** @type {(() => void) | undefined} */
  let exited;
  beforeCallback(args, () => exited?.());
  let terminal;
  try {
    terminal = Reflect.apply(original, self, args);
  } catch (error) {
    // A spawn that fails can leave open what it had got so far.
    noteOthers('terminal');
    ignoringErrors(() => journal.recordFailure(origin, 'forkpty', causeOfFailure()));
    rethrow(error);
  }
  ignoringErrors(() => {
    for (const fd of [terminal.fd, terminal.master]) descriptors.opened(origin, fd, { path: MULTIPLEXER });
    descriptors.opened(origin, terminal.slave, { path: terminal.pty });
    if (terminal.pid) exited = children.started(origin, terminal.pid, [args[0], ...args[1]]);
    noteOthers('terminal kqueue');
    if (process.platform === 'darwin') setTimeout(noteOthers, THREAD_START_MS, 'kqueue').unref();
  });
  return terminal;
}

/**
 * Wraps the exports of an addon if it is node-pty, and returns whether it is.
 * @param {object} addon
 */
function wrapIfNodePty(addon) {
  if (!['fork', 'open', 'resize', 'process'].every((name) => Object.hasOwn(addon, name))) return false;
  wrap(addon, 'fork', trapTerminalOpen);
  wrap(addon, 'open', trapTerminalOpen);
  return true;
}

module.exports = { wrapIfNodePty };
