// Captures the JavaScript stack of a call. Equal stacks share one id, so the journal describes each only once.
'use strict';

const { findSourceMap } = require('node:module');
const { runInNewContext } = require('node:vm');
const { dependencyOf, isApplication } = require('./packages.cjs');
const { ignoringErrors } = require('./wrap.cjs');

const MAX_FRAMES = 200;
/** Many stacks never reach the journal, so its rewrites alone would not keep the cache small. */
const MAX_UNWRITTEN_STACKS = 2000;
// These are taken before the application runs, because its tests may fake them or spy on them.
const { now } = Date;
const { stringify: toJson } = JSON;

/**
 * @typedef {object} Stack
 * @property {number} id
 * @property {Frame[]} frames The innermost comes first.
 * @property {Frame[]} innerFrames The frames up to the application's innermost one, without that.
 * @property {boolean} hasApplication Whether any frame is the application's.
 * @property {boolean} mayHavePool Whether a pool may lie on the way to the call. fdtrace's own rule is stricter.
 * @property {string[]} dependencies The directories of the packages among `innerFrames`.
 * @property {string} line The record that defines the stack in the journal.
 * @property {number} generation The latest generation of the journal that has that record.
 * @property {Map<number, number>} lifetimes How many of the stack's notes have ended, by lifetime in milliseconds.
 */

/** @typedef {{stack: Stack, began: number}} Origin A call that the application has made, and its time. */
/** @typedef {ReturnType<typeof describeFrame> & {is_inferred?: boolean}} Frame */
/** @typedef {'getPosition' | 'getEnclosingLineNumber' | 'getEnclosingColumnNumber'} Getter */
/** @typedef {NodeJS.CallSite & Record<Getter, () => number>} CallSite One frame, as V8 describes it. */

/**
 * Takes the current stack. V8 looks its positions up only when `stack` is read, which is most of the cost. The function
 * lives in a context with an `Error` of its own, so the application's `stackTraceLimit` and `prepareStackTrace` are left
 * alone.
 * @type {() => {stack: CallSite[]}}
 */
const takeTrace = runInNewContext(
  `Error.stackTraceLimit = ${MAX_FRAMES}; Error.prepareStackTrace = (_, sites) => sites; () => new Error()`,
  undefined,
  { filename: __filename },
);

/** @type {Map<string, Stack>} The key is the position and file of every frame. */
const stackCache = new Map();
let lastId = 0;
let pruneAt = MAX_UNWRITTEN_STACKS;

/**
 * Maps a position back to its source, for code that a loader such as tsx has compiled in memory. Only the process has
 * the source map of such code. Node's own modules and plain JavaScript files are left for fdtrace to look up.
 * @param {string} file
 * @param {number} line
 * @param {number} column
 */
function originalPlace(file, line, column) {
  if (file.startsWith('node:') || /\.[cm]?js$/.test(file)) return undefined;
  // Source maps count from 0, and call sites from 1.
  const entry = ignoringErrors(() => findSourceMap(file)?.findEntry(line - 1, column - 1));
  if (!entry || !('originalSource' in entry) || entry.generatedLine !== line - 1) return undefined;
  return { file: entry.originalSource, line: entry.originalLine + 1, column: entry.originalColumn + 1 };
}

/** @param {CallSite} site */
function describeFrame(site) {
  const file = site.getFileName() || '';
  const line = site.getLineNumber() || 0;
  const column = site.getColumnNumber() || 0;
  return {
    function: site.getFunctionName() || undefined,
    file,
    line,
    column,
    position: site.getPosition(),
    start: [site.getEnclosingLineNumber() || 0, site.getEnclosingColumnNumber() || 0],
    original: originalPlace(file, line, column),
  };
}

/**
 * @param {Frame[]} frames
 * @param {{complete: boolean, is_collector?: boolean, through_pool?: boolean}} details
 * @returns {Stack}
 */
function newStack(frames, details) {
  const id = ++lastId;
  const application = frames.findIndex((frame) => isApplication(frame.file));
  const innerFrames = application < 0 ? frames : frames.slice(0, application);
  return {
    id,
    frames,
    innerFrames,
    hasApplication: application >= 0,
    mayHavePool: details.through_pool || frames.some((frame) => /pool/i.test(frame.file + frame.function)),
    dependencies: [...new Set(innerFrames.flatMap((frame) => dependencyOf(frame.file) ?? []))],
    line: `${stringify({ type: 'stack', id, ...details, frames })}\n`,
    generation: 0,
    lifetimes: new Map(),
  };
}

/**
 * @param {string} key
 * @param {Stack} stack
 */
function cache(key, stack) {
  if (stackCache.size >= pruneAt) {
    for (const [key, { generation }] of stackCache) if (generation === 0) stackCache.delete(key);
    pruneAt = stackCache.size + MAX_UNWRITTEN_STACKS;
  }
  stackCache.set(key, stack);
  return stack;
}

/** @param {{stack: CallSite[]}} trace */
function stackOf({ stack: all }) {
  /** @type {CallSite[]} */
  const sites = [];
  let key = '';
  for (const site of all) {
    const file = site.getFileName();
    // The hook runs as one file, so `__filename` stands for all of its frames.
    const isHook = file === __filename;
    const isBuiltIn = !file && !site.isEval();
    if (isHook || isBuiltIn) continue;
    sites.push(site);
    key += `${site.getPosition()} ${file}\n`;
  }
  return stackCache.get(key) ?? cache(key, newStack(sites.map(describeFrame), { complete: all.length < MAX_FRAMES }));
}

/**
 * Returns the call that the application is making, or `undefined` if its stack cannot be captured.
 * @returns {Origin | undefined}
 */
function captureOrigin() {
  try {
    return { stack: stackOf(takeTrace()), began: now() };
  } catch {
    return undefined;
  }
}

/**
 * Returns `stack` with the frames of `earlier` after its own. Those are marked, because they are only inferred to have
 * led to the call.
 * @param {Stack} stack
 * @param {Stack} earlier
 * @param {boolean} isThroughPool Whether a pool lies between the two, on neither of them.
 */
function join(stack, earlier, isThroughPool) {
  const key = `${stack.id} after ${earlier.id}`;
  const known = stackCache.get(key);
  if (known) return known;
  const frames = [...stack.frames, ...earlier.frames.map((frame) => ({ ...frame, is_inferred: true }))];
  return cache(key, newStack(frames, { complete: true, through_pool: isThroughPool }));
}

const NO_FRAMES = newStack([], { complete: true });

/**
 * Returns `stack` with all its frames marked as `join` marks them.
 * @param {Stack} stack
 */
const inferred = (stack) => join(NO_FRAMES, stack, false);

/** @param {number} generation Only the stacks that this generation of the journal holds are kept. */
function keepOnlyGeneration(generation) {
  for (const [key, stack] of stackCache) if (stack.generation !== generation) stackCache.delete(key);
  pruneAt = stackCache.size + MAX_UNWRITTEN_STACKS;
}

/** Stands for the garbage collector, which closes a descriptor from no line of the program. */
const COLLECTOR = newStack([], { complete: true, is_collector: true });

/**
 * Turns a record into JSON. Half of a surrogate pair is no Unicode, and would make the whole line unreadable.
 * @param {object} record
 */
function stringify(record) {
  const json = toJson(record);
  // An escaped backslash is matched too, so that the text after it is not taken for an escape.
  return json.includes('\\ud') ? json.replace(/(\\\\)|\\ud[89a-f]../g, (_, backslash) => backslash ?? '\ufffd') : json;
}

module.exports = { COLLECTOR, captureOrigin, keepOnlyGeneration, inferred, join, now, stackOf, stringify, takeTrace };
