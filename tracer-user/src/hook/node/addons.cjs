// Wraps the functions and constructors that native addons export, to see which descriptors their calls leave open.
'use strict';

const { basename } = require('node:path');
const { clearTimeout, setTimeout } = require('node:timers');
const { isPromise } = require('node:util').types;
const { captureCaller } = require('./callers.cjs');
const { lowestFreeNumbers, noteTaken } = require('./free-numbers.cjs');
const { inferred } = require('./stacks.cjs');
const { wrapIfNodePty } = require('./terminals.cjs');
const { beforeSettling, ignoringErrors, hidingOwnFrames, wrap } = require('./wrap.cjs');

/**
 * Watching a call takes some thirty system calls, and most functions never open anything. So a function is watched
 * for this many calls after it last opened something, and from then on only once in this many.
 */
const WATCHED_CALLS = 64;
const SAMPLING_INTERVAL = 1024;
/** A call with a callback is taken to have opened its files after this long. */
const CALLBACK_DELAY_MS = 100;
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
 * Makes the function through which all the calls of one export go.
 * @returns {(args: unknown[], call: () => unknown) => unknown}
 */
function callInspector() {
  let quietCalls = 0;
  /** @type {(() => void) | undefined} Looks for what the latest call with a callback has opened since. */
  let lookAgain;
  return (args, call) => {
    if (++quietCalls > WATCHED_CALLS && quietCalls % SAMPLING_INTERVAL !== 0) return call();
    // An earlier call must not claim what this one opens.
    lookAgain?.();
    const origin = captureCaller();
    if (!origin) return call();
    const freeBefore = lowestFreeNumbers();
    /** @type {(stack: import('./stacks.cjs').Stack, names?: string[]) => void} */
    const note = (stack, names) => {
      const details = { only: KINDS, names, is_from_addon: true };
      if (ignoringErrors(() => noteTaken({ ...origin, stack }, freeBefore, details))) quietCalls = 0;
    };
    // By the time that work on the thread pool is done, other code has opened files too. So only those count that
    // the call has named.
    const names = fileNamesIn(args);
    if (names.length > 0 && args.some((value) => typeof value === 'function')) {
      // The callback is not wrapped, because an addon may compare it with one that it is given later.
      const timer = setTimeout(() => lookAgain?.(), CALLBACK_DELAY_MS).unref();
      lookAgain = () => {
        clearTimeout(timer);
        lookAgain = undefined;
        note(inferred(origin.stack), names);
      };
    }
    try {
      const result = call();
      return names.length > 0 && isPromise(result) ? beforeSettling(result, () => note(origin.stack, names)) : result;
    } finally {
      note(origin.stack);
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
