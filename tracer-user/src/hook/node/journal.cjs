// The journal: lines of JSON that tell fdtrace what this thread holds and which call acquired it. `../records.rs`
// defines the records. A note is the record of one descriptor, watcher or child, and it is live until that is closed or
// exits.
//
// Changes are appended, so the file would grow without end in a program that opens and closes a lot. Once most of it is
// about notes that have ended, the journal is rewritten with only what still matters. Each rewrite starts a new
// generation, which a reader can understand without any earlier one.
'use strict';

const { threadId } = require('node:worker_threads');
const journalFile = require('./journal-file.cjs');
const { keepOnlyGeneration, now, stringify } = require('./stacks.cjs');

/** The version of the format. A change that an older fdtrace would misread has to raise it. */
const FORMAT = 2;
/** The bytes by which the file may exceed twice its needed size, so that a small journal is seldom rewritten. */
const SLACK_BYTES = 256 * 1024;
/** After a failed write, the journal is rewritten at most this often, since a full disk may stay full. */
const RETRY_INTERVAL_MS = 100;
/** A child that was signalled may have left orphans, so its note outlives it. This many of the latest are kept. */
const MAX_EXITED_CHILDREN = 1024;
/** How many running totals, of failures and of the collector's closes, are carried into a new generation. */
const MAX_TOTALS = 64;
/** This keeps a line well below the length that fdtrace accepts. */
const MAX_IDS_PER_LINE = 10000;
/** Lifetimes are rounded to keep their histogram small. This many significant bits still show a pool's turnover. */
const LIFETIME_BITS = 4;

/** @typedef {import('./stacks.cjs').Stack} Stack */
/** @typedef {import('./stacks.cjs').Origin} Origin */
/** @typedef {{line: string, stacks: Stack[]}} Entry A record as it is written, and the stacks that it refers to. */

/**
 * @typedef {object} Note
 * @property {number} id
 * @property {number} at
 * @property {Stack} stack
 * @property {string} line
 * @property {string} [path]
 * @property {number} [inode]
 * @property {Entry} [signal] The latest signal that a child was sent.
 * @property {Entry & {at: number}} [user] The latest known user of a connection.
 * @property {Entry} [hiddenUser] A use since then, whose caller is not known.
 * @property {string} [end] The line that ended the note.
 * @property {boolean} [wasClosed] Whether the hook has seen the call that closed its file.
 */

/**
 * The descriptor that last had a number, whose close has now failed.
 * @typedef {{closer?: Stack, opener?: Stack, path?: string, wasNumberReused: boolean}} ClosedBefore
 */

/** @type {Set<Note>} */
const live = new Set();
/** @type {Note[]} The children that were signalled and have exited, oldest first. */
const exitedChildren = [];
/** @type {Map<string, Entry & {id: number, count: number}>} The total that rose most recently comes last. */
const totals = new Map();
let generation = 0;
let lastId = 0;
/** Roughly the size that the file would have if it were rewritten now. */
let neededBytes = 0;
/** Whether a write has failed, so that the file lacks a record or holds half of one. */
let isBroken = false;
let nextRetryAt = 0;

/** @param {object} record */
const lineOf = (record) => `${stringify(record)}\n`;

/**
 * Returns the line that defines a stack the first time that this generation needs it, and after that nothing.
 * @param {Stack} stack
 */
function defineOnce(stack) {
  if (stack.generation === generation) return '';
  stack.generation = generation;
  return stack.line;
}

/** @param {Entry | undefined} entry */
const textOf = (entry) => (entry ? entry.stacks.map(defineOnce).join('') + entry.line : '');

/** Starts a new generation. Its `whole` record tells a reader that the rewrite is complete. */
function rewrite() {
  generation++;
  let text = lineOf({ type: 'journal', format: FORMAT, generation, thread: threadId, entry: process.argv[1] });
  for (const stack of new Set(Array.from(live, chargedStack))) {
    text += defineOnce(stack) + lineOf({ type: 'lifetimes', stack: stack.id, counts: [...stack.lifetimes] });
  }
  for (const { stack, line, signal, user, hiddenUser, end } of [...exitedChildren, ...live]) {
    text += defineOnce(stack) + line + textOf(signal) + textOf(user) + textOf(hiddenUser) + (end ?? '');
  }
  for (const total of totals.values()) text += textOf(total);
  isBroken = !journalFile.replace(text + lineOf({ type: 'whole' }));
  neededBytes = journalFile.size();
  keepOnlyGeneration(generation);
}

/**
 * Appends a record, and rewrites the journal if that is due.
 * @param {Entry} entry
 */
function write(entry) {
  // After a failed write, as on a full disk, nothing is appended until a new generation has made the journal whole.
  isBroken ||= !journalFile.append(textOf(entry));
  const isRewriteDue = isBroken ? now() >= nextRetryAt : journalFile.size() > 2 * neededBytes + SLACK_BYTES;
  if (isRewriteDue) {
    nextRetryAt = now() + RETRY_INTERVAL_MS;
    rewrite();
  }
}

/**
 * Records that the application has acquired something.
 * @param {Origin} origin
 * @param {{what: string, path?: string, inode?: number} & Record<string, unknown>} subject The fields that say what was acquired.
 * @returns {Note}
 */
function addNote({ stack, began }, subject) {
  const id = ++lastId;
  const at = now();
  const line = lineOf({ type: 'note', id, stack: stack.id, began, at, ...subject });
  const note = { id, at, stack, line, path: subject.path, inode: subject.inode };
  live.add(note);
  neededBytes += line.length;
  write({ line, stacks: [stack] });
  return note;
}

/**
 * The stack that has to release the subject of a note.
 * @param {Note} note
 */
const chargedStack = (note) => note.user?.stacks[0] ?? note.stack;

/**
 * Counts how long the stack that a note is charged to has kept it.
 * @param {Note} note
 * @param {number} at
 */
function countLifetime(note, at) {
  const milliseconds = Math.max(0, at - (note.user ?? note).at);
  const bits = Math.floor(Math.log2(milliseconds)) + 1;
  const rounded = milliseconds - (milliseconds % 2 ** Math.max(0, bits - LIFETIME_BITS));
  const { lifetimes } = chargedStack(note);
  lifetimes.set(rounded, (lifetimes.get(rounded) ?? 0) + 1);
}

/**
 * Records that the subject of a note has been closed or has exited. A note that has already ended is left alone.
 * @param {Note | undefined} note
 */
function endNote(note) {
  if (!note || !live.delete(note)) return;
  const at = now();
  countLifetime(note, at);
  note.end = lineOf({ type: 'end', id: note.id, at });
  neededBytes -= note.line.length;
  if (note.signal) {
    exitedChildren.push(note);
    if (exitedChildren.length > MAX_EXITED_CHILDREN) exitedChildren.shift();
  }
  write({ line: note.end, stacks: [] });
}

/**
 * Records who is using the connection of a note.
 * @param {Note} note
 * @param {'checkout' | 'request'} how
 * @param {Stack | undefined} stack
 */
function recordUser(note, how, stack) {
  if (note.end) return;
  const at = now();
  const line = lineOf({ type: 'user', id: note.id, serial: ++lastId, how, stack: stack?.id, at });
  const entry = { line, stacks: stack ? [stack] : [], at };
  if (stack?.hasApplication) {
    if (note.user) countLifetime(note, at);
    note.user = entry;
    note.hiddenUser = undefined;
  } else {
    note.hiddenUser = entry;
  }
  write(entry);
}

/**
 * @param {Origin} origin
 * @param {number} pid The pid as `kill` takes it, so it is negative for a process group.
 * @param {string} name The signal's name.
 * @param {Note} [child] The note on the recipient, if that is a child of this thread.
 */
function recordSignal({ stack, began }, pid, name, child) {
  const entry = { line: lineOf({ type: 'signal', stack: stack.id, at: began, pid, name }), stacks: [stack] };
  if (child) child.signal = entry;
  write(entry);
}

/**
 * Adds one to a running total, and writes `record` with the id and the count of that total.
 * @param {string} key
 * @param {object} record
 * @param {Stack[]} stacks
 */
function addToTotal(key, record, stacks) {
  const earlier = totals.get(key);
  const id = earlier?.id ?? ++lastId;
  const count = (earlier?.count ?? 0) + 1;
  const total = { id, count, stacks, line: lineOf({ ...record, id, count }) };
  // A map keeps the order of insertion, so deleting the key first makes this total the latest.
  totals.delete(key);
  totals.set(key, total);
  if (totals.size > MAX_TOTALS) {
    const [oldest] = totals.keys();
    totals.delete(oldest);
  }
  write(total);
}

/**
 * Records a failed call, with the number of times that it has failed in this way.
 * @param {{stack: Stack} | undefined} origin
 * @param {string} call
 * @param {any} error The error is ignored unless its code is an errno, such as `EMFILE`.
 * @param {ClosedBefore} [before]
 */
function recordFailure(origin, call, error, before) {
  if (!origin || !/^E[A-Z0-9]+$/.test(error?.code)) return;
  const { stack } = origin;
  const { closer, opener } = before ?? {};
  const record = {
    type: 'failure',
    stack: stack.id,
    call,
    errno: error.code,
    path: typeof error.path === 'string' ? error.path : undefined,
    closed_before: before && {
      closer: closer?.id,
      opener: opener?.id,
      path: before.path,
      was_number_reused: before.wasNumberReused,
    },
  };
  const stacks = [stack, closer ?? [], opener ?? []].flat();
  addToTotal(`${call} ${error.code} ${stack.id}`, record, stacks);
}

/**
 * Records that only the garbage collector has closed the subject of a note.
 * @param {Note} note
 */
function recordCollected(note) {
  const stack = chargedStack(note);
  addToTotal(`collected ${stack.id}`, { type: 'collected', stack: stack.id }, [stack]);
}

/**
 * Records that data has moved through the connections of these notes.
 * @param {number[]} ids
 */
function recordTraffic(ids) {
  for (let start = 0; start < ids.length; start += MAX_IDS_PER_LINE) {
    write({ line: lineOf({ type: 'used', at: now(), ids: ids.slice(start, start + MAX_IDS_PER_LINE) }), stacks: [] });
  }
}

/** Opens the journal. Returns false if there is nowhere to write it. */
function start() {
  if (!journalFile.open()) return false;
  rewrite();
  // Node closes what is left as it exits. The `exit` record tells fdtrace so, or those closes would hide a leak.
  process.on('exit', () => {
    journalFile.append(lineOf({ type: 'exit' }));
    journalFile.close();
  });
  return true;
}

module.exports = { addNote, endNote, recordCollected, recordFailure, recordSignal, recordTraffic, recordUser, start };
