// Wraps the functions and constructors that native addons export, to see which descriptors their calls leave open.
'use strict';

const { basename } = require('node:path');
const { clearTimeout, setTimeout } = require('node:timers');
const { isPromise } = require('node:util').types;
const { captureCaller } = require('./callers.cjs');
const { lowestFreeNumbers, noteOpen, takenSince } = require('./free-numbers.cjs');
const { inferred } = require('./stacks.cjs');
const { wrapIfNodePty } = require('./terminals.cjs');
const { beforeLibrarySettling, ignoringErrors, hidingOwnFrames, wrap } = require('./wrap.cjs');

/**
 * Watching a call takes some thirty system calls, and most functions never open anything. So a function is watched
 * for this many calls after it last opened something, and from then on only once in this many.
 */
const WATCHED_CALLS = 64;
const SAMPLING_INTERVAL = 1024;
/** The files of a call with a callback are looked for after each of these pauses, since a busy disk can be slow. */
const CALLBACK_PAUSES_MS = [100, 200, 400, 800, 1600];
const MAX_PATH_LENGTH = 1024;
/** Whatever else an addon opens, such as an event loop, is not told apart from what other threads do meanwhile. */
const KINDS = 'file directory device socket pipe';

/**
 * The file names at the end of those arguments that could be paths.
 * @param {unknown[]} args
 */
function fileNamesIn(args) {
  const paths = args.filter((value) => typeof value === 'string' && value.length <= MAX_PATH_LENGTH);
  return paths.map((path) => basename(String(path))).filter((name) => name !== '');
}

/**
 * A call with a callback, whose files are still being looked for.
 * @typedef {object} PendingCall
 * @property {unknown} inspector This tells the calls of one export from those of another.
 * @property {() => void} look
 * @property {number[]} pauses The pauses that are still to come after the present one.
 * @property {boolean} hasLooked
 * @property {NodeJS.Timeout} [timer]
 */

/** @type {Set<PendingCall>} */
const pendingCalls = new Set();

/**
 * Looks several times for what a call with a callback has opened. The callback is not wrapped, because an addon may
 * compare it with one that it is given later.
 * @param {PendingCall} call
 */
function lookLater(call) {
  const pause = call.pauses.shift();
  if (pause === undefined) {
    pendingCalls.delete(call);
    return;
  }
  pendingCalls.add(call);
  call.timer = setTimeout(() => {
    call.look();
    call.hasLooked = true;
    lookLater(call);
  }, pause).unref();
}

/**
 * Takes a last look for the earlier calls, so that they do not claim what a new call opens. A recent call of another
 * export still gets its first pause, as its work has hardly begun.
 * @param {unknown} inspector
 */
function finishEarlierCalls(inspector) {
  for (const call of pendingCalls) {
    call.pauses = [];
    if (call.inspector !== inspector && !call.hasLooked) continue;
    clearTimeout(call.timer);
    pendingCalls.delete(call);
    call.look();
  }
}

/**
 * Makes the function through which all the calls of one export go.
 * @returns {(args: unknown[], call: () => unknown) => unknown}
 */
function callInspector() {
  let quietCalls = 0;
  return function inspect(args, call) {
    if (++quietCalls > WATCHED_CALLS && quietCalls % SAMPLING_INTERVAL !== 0) return call();
    finishEarlierCalls(inspect);
    const origin = captureCaller();
    if (!origin) return call();
    const freeBefore = lowestFreeNumbers();
    /** @type {(stack: import('./stacks.cjs').Stack, numbers: number[], names?: string[]) => void} */
    const note = (stack, numbers, names) => {
      const details = { only: KINDS, names, is_from_addon: true };
      if (noteOpen({ ...origin, stack }, numbers, details)) quietCalls = 0;
    };
    // By the time that work on the thread pool is done, other code has opened files too. So only those count that
    // the call has named.
    const names = fileNamesIn(args);
    let hasWorkUnderWay = names.length > 0 && args.some((value) => typeof value === 'function');
    if (hasWorkUnderWay) {
      const look = () => ignoringErrors(() => note(inferred(origin.stack), freeBefore, names));
      lookLater({ inspector: inspect, look, pauses: [...CALLBACK_PAUSES_MS], hasLooked: false });
    }
    try {
      const result = call();
      if (names.length === 0 || !isPromise(result)) return result;
      hasWorkUnderWay = true;
      return beforeLibrarySettling(result, () => note(origin.stack, freeBefore, names));
    } finally {
      // `takenSince` is faster, but is not safe while the thread pool may be opening files for this call.
      ignoringErrors(() => note(origin.stack, hasWorkUnderWay ? freeBefore : takenSince(freeBefore)));
    }
  };
}

/** @param {Record<string, unknown>} addon */
function wrapExports(addon) {
  for (const [name, { value, writable }] of Object.entries(Object.getOwnPropertyDescriptors(addon))) {
    if (typeof value !== 'function' || !writable) continue;
    const inspect = callInspector();
    addon[name] = new Proxy(value, {
      apply: hidingOwnFrames((original, self, args) => inspect(args, () => Reflect.apply(original, self, args))),
      // Native code may compare `new.target` with its own constructor.
      construct: hidingOwnFrames((original, args, derived) =>
        inspect(args, () => Reflect.construct(original, args, derived === addon[name] ? original : derived)),
      ),
    });
  }
}

module.exports = function install() {
  wrap(process, 'dlopen', (original, self, args) => {
    const result = Reflect.apply(original, self, args);
    ignoringErrors(() => wrapIfNodePty(args[0].exports) || wrapExports(args[0].exports));
    return result;
  });
};
