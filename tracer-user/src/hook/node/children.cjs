// Wraps `child_process` and `process.kill`, to note children, their pipes, and the signals that they are sent.
'use strict';

const childProcess = require('node:child_process');
const { constants } = require('node:os');
const { getSystemErrorName } = require('node:util');
const { captureCaller } = require('./callers.cjs');
const descriptors = require('./descriptors.cjs');
const { removeOwnFrames } = require('./errors.cjs');
const journal = require('./journal.cjs');
const { beforeMethod, ignoringErrors, rethrow, wrap } = require('./wrap.cjs');

/** @typedef {import('./stacks.cjs').Origin | undefined} Origin */

const MAX_COMMAND_LENGTH = 256;

/** @type {Map<number, import('./journal.cjs').Note>} */
const byPid = new Map();

/**
 * Notes a new child, and returns the function to call once it has exited.
 * @param {Origin} origin
 * @param {number | undefined} pid The pid is unknown for a child that is run synchronously.
 * @param {unknown[]} words The command and its arguments.
 */
function started(origin, pid, words) {
  const note =
    origin && journal.addNote(origin, { what: 'child', pid, command: words.join(' ').slice(0, MAX_COMMAND_LENGTH) });
  if (pid && note) byPid.set(pid, note);
  return () => {
    if (pid && byPid.get(pid) === note) byPid.delete(pid);
    journal.endNote(note);
  };
}

/**
 * Records a signal. This is called before the signal is sent, so that fdtrace never sees its effect first.
 * @param {unknown} pid
 * @param {unknown} signal
 */
function recordSignal(pid, signal) {
  const byNumber = () => Object.entries(constants.signals).find(([, number]) => number === signal)?.[0];
  const name = typeof signal === 'number' ? byNumber() : String(signal ?? 'SIGTERM').toUpperCase();
  const receiver = Number(pid ?? NaN);
  // Signal 0 has no name, and only tests whether the process exists. Node refuses a pid that is no 32-bit integer.
  if (!name || receiver !== (receiver | 0)) return;
  const origin = captureCaller();
  if (origin) journal.recordSignal(origin, receiver, name, byPid.get(Math.abs(receiver)));
}

/**
 * Notes an asynchronous child and its pipes.
 * @param {Origin} origin
 * @param {any} child
 */
function noteSpawn(origin, child) {
  for (const stream of child.stdio ?? []) descriptors.opened(origin, stream?._handle?.fd);
  descriptors.opened(origin, child.channel?.fd);
  if (child.pid) beforeMethod(child._handle, 'onexit', started(origin, child.pid, child.spawnargs));
}

/**
 * Records it if a child cannot be started. Node throws only some of those errors, and emits the others later.
 * @param {Origin} origin
 * @param {any} child
 */
function watchForFailure(origin, child) {
  wrap(child._handle, 'spawn', (original, self, args) => {
    const status = /** @type {number} */ (Reflect.apply(original, self, args));
    ignoringErrors(() => {
      if (status < 0)
        journal.recordFailure(origin, 'spawn', { code: getSystemErrorName(status), path: child.spawnfile });
    });
    return status;
  });
}

/** @type {import('./wrap.cjs').Trap} */
function trapSynchronousSpawn(original, self, args) {
  const origin = captureCaller();
  const exited = ignoringErrors(() =>
    started(origin, undefined, [args[0], ...(Array.isArray(args[1]) ? args[1] : [])]),
  );
  try {
    const result = Reflect.apply(original, self, args);
    ignoringErrors(() => {
      journal.recordFailure(origin, 'spawn', result.error);
      removeOwnFrames(result.error);
    });
    return result;
  } catch (error) {
    ignoringErrors(() => journal.recordFailure(origin, 'spawn', error));
    return rethrow(error);
  } finally {
    ignoringErrors(() => exited?.());
  }
}

function install() {
  const { prototype } = childProcess.ChildProcess;
  wrap(prototype, 'spawn', (original, self, args) => {
    const origin = captureCaller();
    watchForFailure(origin, self);
    const status = Reflect.apply(original, self, args);
    ignoringErrors(() => noteSpawn(origin, self));
    return status;
  });
  for (const name of ['spawnSync', 'execSync', 'execFileSync']) wrap(childProcess, name, trapSynchronousSpawn);
  wrap(prototype, 'kill', (original, self, args) => {
    ignoringErrors(() => {
      // A child that has exited has no handle, and Node sends it nothing.
      if (self._handle) recordSignal(self.pid, args[0]);
    });
    return Reflect.apply(original, self, args);
  });
  wrap(process, 'kill', (original, self, args) => {
    ignoringErrors(() => recordSignal(args[0], args[1]));
    return Reflect.apply(original, self, args);
  });
}

module.exports = { install, started };
