// Finds the application's line for a call that a library has put off, when that line has long left the stack.
//
// Such a library works for an event emitter that the application had it make, as `chokidar.watch` and `new Redis` do.
// The stack of that call is passed on to all the asynchronous work that follows. Other libraries' work follows too, so
// there is one stack for each package. Even so the latest emitter of a package need not be the one that the work is
// for, and fdtrace marks these lines as approximate.
'use strict';

const { AsyncLocalStorage } = require('node:async_hooks');
const EventEmitter = require('node:events');
const { captureOrigin, join, now } = require('./stacks.cjs');
const { ignoringErrors } = require('./wrap.cjs');

/** @typedef {import('./stacks.cjs').Stack} Stack */

/**
 * A server makes several emitters for each request, and hardly any of them opens something later. So a class is passed
 * over once this many of its stacks have gone unused for this long, until one of its packages needs a caller.
 */
const MAX_UNUSED_STACKS = 100;
const MAX_UNUSED_MS = 1000;

/**
 * @typedef {object} EmitterClass
 * @property {Set<string>} packages The packages that have made one for the application.
 * @property {number} unused How many stacks have been taken since one was needed.
 * @property {number} unusedSince
 */

/** @type {AsyncLocalStorage<Map<string, Stack>>} The stack that made the latest emitter of each package. */
const creators = new AsyncLocalStorage();
/** @type {WeakMap<object, EmitterClass>} The key is the prototype. */
const classes = new WeakMap();
/** @type {Map<string, Set<EmitterClass>>} */
const classesByPackage = new Map();
/** @type {Set<string>} The packages that have made a pool from another package, as knex does with tarn. */
const poolOwners = new Set();

/**
 * Returns the stack that made an emitter of the outermost package on `stack`. That is the one the application called.
 * @param {Stack} stack
 */
function creatorFor(stack) {
  const known = creators.getStore();
  let creator;
  for (const name of stack.dependencies) {
    for (const emitters of classesByPackage.get(name) ?? []) emitters.unused = 0;
    creator = known?.get(name) ?? creator;
  }
  return creator;
}

/** Is like `captureOrigin`, but continues a stack that has no line of the application, where it can. */
function captureCaller() {
  const origin = captureOrigin();
  if (!origin || origin.stack.hasApplication) return origin;
  const creator = ignoringErrors(() => creatorFor(origin.stack));
  if (!creator) return origin;
  const isThroughPool = origin.stack.dependencies.some((name) => poolOwners.has(name));
  return { ...origin, stack: join(origin.stack, creator, isThroughPool) };
}

/**
 * Makes `stack` the creator for these packages in all the work that follows. `undefined` removes their creators.
 * @param {Iterable<string>} packages
 * @param {Stack | undefined} stack
 */
function setCreator(packages, stack) {
  const known = creators.getStore();
  let changed;
  for (const name of packages) {
    if (known?.get(name) === stack) continue;
    // Work that has been scheduled already shares the map, and has to keep what it says.
    changed ??= new Map(known);
    if (stack) changed.set(name, stack);
    else changed.delete(name);
  }
  if (changed) creators.enterWith(changed);
}

/** @param {object} emitter */
function rememberCreator(emitter) {
  const prototype = Object.getPrototypeOf(emitter);
  let emitters = classes.get(prototype);
  if (!emitters) classes.set(prototype, (emitters = { packages: new Set(), unused: 0, unusedSince: 0 }));
  if (emitters.unused >= MAX_UNUSED_STACKS && now() >= emitters.unusedSince + MAX_UNUSED_MS) {
    // An earlier emitter's stack must not stand in for this one's.
    return setCreator(emitters.packages, undefined);
  }
  if (emitters.unused++ === 0) emitters.unusedSince = now();
  const stack = captureOrigin()?.stack;
  if (!stack) return;
  if (!stack.hasApplication) {
    // One library is using another, as a queue does with its client for Redis, and passes its own creator on.
    const creator = creators.getStore()?.get(stack.dependencies.at(-1) ?? '');
    return creator && setCreator(stack.dependencies, creator);
  }
  if (stack.innerFrames.some((frame) => frame.function === 'Pool') && prototype === EventEmitter.prototype) {
    for (const name of stack.dependencies) poolOwners.add(name);
  }
  for (const name of stack.dependencies) {
    emitters.packages.add(name);
    classesByPackage.set(name, (classesByPackage.get(name) ?? new Set()).add(emitters));
  }
  setCreator(stack.dependencies, stack);
}

module.exports = { captureCaller, rememberCreator };
