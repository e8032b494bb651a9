// Helpers that wrap Node's functions without changing what the application sees of them.
'use strict';

const { removeOwnFrames } = require('./errors.cjs');

// This is taken before the application runs, because its tests may fake it.
const { nextTick } = process;

/**
 * Runs in place of a wrapped function, and has to call `original` itself.
 * @typedef {(original: Function, self: any, args: any[]) => unknown} Trap
 */

/**
 * Runs the hook's own work, whose errors must never reach the application.
 * @template T
 * @param {() => T} work
 * @returns {T | undefined}
 */
function ignoringErrors(work) {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/**
 * Throws an error that belongs to the application. The comment after `throw` keeps Node from quoting the hook's line
 * when the error crashes the program.
 * @param {unknown} error
 * @returns {never}
 */
function rethrow(error) {
  throw error; // node-do-not-add-exception-line
}

/**
 * Returns a function that does what `trap` does, except that the errors it throws do not show the hook.
 * @template {(original: Function, second: any, third: any) => any} T
 * @param {T} trap
 */
function hidingOwnFrames(trap) {
  /** @type {(original: Function, second: any, third: any) => any} */
  const wrapper = (original, second, third) => {
    try {
      return trap(original, second, third);
    } catch (error) {
      ignoringErrors(() => removeOwnFrames(error, wrapper));
      return rethrow(error);
    }
  };
  return wrapper;
}

/**
 * Makes calls of `owner[name]` go to `apply`, if there is such a function. The wrapper is a proxy, because that keeps
 * the function's name, length and properties, such as those for `util.promisify`.
 * @param {any} owner
 * @param {string | symbol} name
 * @param {Trap} apply
 */
function wrap(owner, name, apply) {
  ignoringErrors(() => {
    if (typeof owner[name] !== 'function') return;
    const value = new Proxy(owner[name], { apply: hidingOwnFrames(apply) });
    // An inherited function must not turn up among the object's keys.
    if (Object.hasOwn(owner, name)) owner[name] = value;
    else Object.defineProperty(owner, name, { value, writable: true, configurable: true });
  });
}

/**
 * Calls `listener` with the receiver whenever a method is looked up, which for Node's private methods is just before
 * each call. Unlike a wrapper, it has left the stack by the time that the method runs the application's listeners.
 * @param {any} owner
 * @param {string} name
 * @param {(self: any) => void} listener
 */
function beforeMethod(owner, name, listener) {
  let method = owner[name];
  if (typeof method !== 'function') return;
  Object.defineProperty(owner, name, {
    configurable: true,
    get() {
      ignoringErrors(() => listener(this));
      return method;
    },
    set(value) {
      if (this === owner) method = value;
      else Object.defineProperty(this, name, { value, writable: true, enumerable: true, configurable: true });
    },
  });
}

/**
 * The position of the callback, which is the last function among `args`, or -1.
 * @param {any[]} args
 */
const callbackIndex = (args) => args.findLastIndex((value) => typeof value === 'function');

/**
 * Has `listener` see the arguments of the callback among `args`, just before that is called.
 * @param {any[]} args
 * @param {(...results: any[]) => void} listener
 */
function beforeCallback(args, listener) {
  wrap(args, String(callbackIndex(args)), (callback, self, results) => {
    ignoringErrors(() => listener(...results));
    return Reflect.apply(callback, self, results);
  });
}

/**
 * Is like `beforeCallback`, for a callback that the event loop calls directly. Nothing can run between such a callback
 * and its first tick, so the application's function is called in that tick, with no frame of the hook below it.
 * @param {any[]} args
 * @param {(...results: any[]) => void} listener
 */
function beforeCompletion(args, listener) {
  const index = callbackIndex(args);
  const callback = args[index];
  if (index < 0) return;
  args[index] = (/** @type {any[]} */ ...results) => {
    ignoringErrors(() => listener(...results));
    nextTick(callback, ...results);
  };
}

/**
 * Returns a promise that settles as `promise` does, after a listener has seen how. The application has to get that
 * one, so that a rejection which it ignores is still unhandled.
 * @param {PromiseLike<unknown>} promise
 * @param {(result: any) => void} onSuccess
 * @param {(error: any) => void} [onFailure]
 */
function beforeSettling(promise, onSuccess, onFailure) {
  return promise.then(
    (result) => {
      ignoringErrors(() => onSuccess(result));
      return result;
    },
    (error) => {
      ignoringErrors(() => onFailure?.(error));
      ignoringErrors(() => removeOwnFrames(error));
      return rethrow(error);
    },
  );
}

/** @type {WeakMap<object, PromiseLike<unknown>>} What the application was given for each promise of a library. */
const substitutes = new WeakMap();

/**
 * Is like `beforeSettling`, for a promise of a library. That may have properties such as `cancel`, or be returned again
 * by a later call, and the application must see both. `onSuccess` is called only for the first such call.
 * @param {Promise<unknown>} promise
 * @param {(result: any) => void} onSuccess
 */
function beforeLibrarySettling(promise, onSuccess) {
  const substitute = substitutes.get(promise) ?? beforeSettling(promise, onSuccess);
  substitutes.set(promise, substitute);
  // The symbols are left out, because Node keeps a promise's asynchronous context in them.
  for (const [name, property] of Object.entries(Object.getOwnPropertyDescriptors(promise))) {
    Reflect.defineProperty(substitute, name, property);
  }
  return substitute;
}

/**
 * Finds one of Node's private symbols among an object's keys. If there is none, the description serves as the key.
 * @param {object} object
 * @param {string} description
 */
function symbolOf(object, description) {
  return Object.getOwnPropertySymbols(object).find((symbol) => symbol.description === description) ?? description;
}

module.exports = {
  beforeCallback,
  beforeCompletion,
  beforeLibrarySettling,
  beforeMethod,
  beforeSettling,
  ignoringErrors,
  hidingOwnFrames,
  rethrow,
  symbolOf,
  wrap,
};
