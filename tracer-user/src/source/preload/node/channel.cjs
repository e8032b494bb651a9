// The file that fdtrace reads. It is opened now, so it works when no descriptor is left, and
// fdtrace finds it in this process's table, so it works while the event loop is blocked too.
'use strict';

const { closeSync, ftruncateSync, mkdirSync, openSync, readdirSync, unlinkSync, writeSync } = require('node:fs');
const { tmpdir } = require('node:os');
const { threadId } = require('node:worker_threads');
const { quietly } = require('./wrap.cjs');

const OWNER_ONLY = 0o600;
const NAME = `fdtrace-journal-${process.pid}-${threadId}-${Math.random().toString(36).slice(2)}`;

/** @type {number | undefined} */
let fd;
/** @type {string | undefined} Set while the file has a name that is the hook's to remove. */
let path;
let size = 0;

/** @param {string} directory */
function createIn(directory) {
  fd ??= quietly(() => openSync(`${directory}/${NAME}`, 'wx', OWNER_ONLY));
  return fd === undefined ? undefined : `${directory}/${NAME}`;
}

/**
 * Removes what processes have left that were killed.
 * @param {string} directory
 */
function sweep(directory) {
  for (const name of readdirSync(directory)) {
    const pid = /^fdtrace-journal-(\d+)-/.exec(name)?.[1];
    try {
      if (pid) process.kill(Number(pid), 0);
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code === 'ESRCH')
        quietly(() => unlinkSync(`${directory}/${name}`));
    }
  }
}

function removeName() {
  quietly(() => path && unlinkSync(path));
  path = undefined;
}

function open() {
  // An fdtrace that has launched this process collects the file, however brief the process is.
  const collected = process.env.FDTRACE_JOURNALS;
  if (collected && createIn(collected)) return true;
  if (process.platform === 'linux') {
    // `/proc` reaches a file without a name, and that goes with the process however it ends.
    path = createIn(tmpdir()) ?? createIn('/dev/shm') ?? createIn('/tmp');
    removeName();
  } else {
    const directory = `${tmpdir()}/fdtrace-${process.geteuid?.()}`;
    quietly(() => mkdirSync(directory, 0o700));
    quietly(() => sweep(directory));
    path = createIn(directory);
  }
  return fd !== undefined;
}

/**
 * Returns false if the text could not be written whole. A write at a position can never reach a
 * pipe or a socket that has taken over the number.
 * @param {string} text
 */
function append(text) {
  const written = quietly(() => fd !== undefined && writeSync(fd, text, size));
  const length = Buffer.byteLength(text);
  size += length;
  return written === length;
}

/** @param {string} text */
function replace(text) {
  size = 0;
  quietly(() => fd !== undefined && ftruncateSync(fd));
  return append(text);
}

/** @param {unknown} number A descriptor that the application has closed, or been given. */
function yieldNumber(number) {
  if (number === fd) fd = undefined;
}

/** The main thread's file stays open for the application's own `exit` listeners. */
function close() {
  removeName();
  if (threadId === 0) return;
  quietly(() => fd !== undefined && closeSync(fd));
  fd = undefined;
}

module.exports = { append, close, open, replace, size: () => size, yieldNumber };
