// The file through which the journal reaches fdtrace. Each thread has one.
//
// The file is opened when the hook starts, so writing still works when the process has no descriptor left. fdtrace
// finds it in the process's descriptor table and reads it from outside, so it also works while the event loop is
// blocked.
//
// The application can close the file's descriptor, and the number may then be given to something else. The hook must
// never write there, so after any sign of that it checks the inode before it uses the number again.
'use strict';

const fs = require('node:fs');
const { tmpdir } = require('node:os');
const { setTimeout } = require('node:timers');
const { threadId } = require('node:worker_threads');
const { ignoringErrors } = require('./wrap.cjs');

// The functions are taken before the hook wraps them, or the application mocks them.
const { closeSync, fstatSync, ftruncateSync, mkdirSync, openSync, readdirSync, unlinkSync, writeSync } = fs;
const { open: openHandle } = fs.promises;
const { O_WRONLY } = fs.constants;
const PRIVATE_FILE_MODE = 0o600;
const PRIVATE_DIRECTORY_MODE = 0o700;
const MAIN_THREAD_ID = 0;
const REOPEN_DELAY_MS = 100;
const PREFIX = 'fdtrace-journal-';
const NAME = `${PREFIX}${process.pid}-${threadId}-${Math.random().toString(36).slice(2)}`;

/** @type {number | undefined} */
let fd;
/** @type {string | undefined} The file's path, for as long as it has one that the hook has to remove. */
let path;
let size = 0;
let inode = 0;
/** Whether the application seems to have closed `fd` or been given it. A mock of `fs` can make it seem so falsely. */
let isSuspect = false;
/** @type {fs.promises.FileHandle | undefined} In a worker, the handle that owns `fd`. */
let handle;

/**
 * Creates the file, and returns its path, or `undefined` on failure.
 * @param {string} directory
 */
function createIn(directory) {
  fd ??= ignoringErrors(() => openSync(`${directory}/${NAME}`, 'wx', PRIVATE_FILE_MODE));
  return fd === undefined ? undefined : `${directory}/${NAME}`;
}

/**
 * Removes the journal of a worker as it ends. One that is terminated cannot remove its own.
 * @param {import('node:worker_threads').Worker} worker
 */
function removeJournalAfter(worker) {
  const start = `${PREFIX}${process.pid}-${worker.threadId}-`;
  const directory = path?.slice(0, path.lastIndexOf('/'));
  const remove = () => {
    for (const name of directory ? readdirSync(directory) : []) {
      if (name.startsWith(start)) unlinkSync(`${directory}/${name}`);
    }
  };
  worker.once('exit', () => ignoringErrors(remove));
}

/**
 * Removes the journals of processes that no longer exist. A process that is killed cannot remove its own.
 * @param {string} directory
 */
function removeStaleJournals(directory) {
  for (const name of readdirSync(directory)) {
    const pid = new RegExp(`^${PREFIX}(\\d+)-`).exec(name)?.[1];
    try {
      // Signal 0 only tests whether the process exists.
      if (pid) process.kill(Number(pid), 0);
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code === 'ESRCH')
        ignoringErrors(() => unlinkSync(`${directory}/${name}`));
    }
  }
}

function removeName() {
  const named = path;
  if (named) ignoringErrors(() => unlinkSync(named));
  path = undefined;
}

/**
 * Creates the file in a private directory for this user below `parent`, and returns its path.
 * @param {string} parent
 */
function createBelow(parent) {
  const directory = `${parent}/fdtrace-${process.geteuid?.()}`;
  ignoringErrors(() => mkdirSync(directory, PRIVATE_DIRECTORY_MODE));
  ignoringErrors(() => removeStaleJournals(directory));
  return createIn(directory);
}

function create() {
  // An fdtrace that has launched this process names a directory, so that it gets the file however brief the process is.
  const launchDirectory = process.env.FDTRACE_JOURNALS;
  if (launchDirectory && createIn(launchDirectory)) return;
  if (process.platform === 'linux') {
    // fdtrace can read an unlinked file through `/proc`, and such a file disappears however the process ends.
    path = createIn(tmpdir()) ?? createIn('/dev/shm') ?? createIn('/tmp');
    removeName();
  } else {
    // The hook's own directory comes first, because macOS clears idle files out of the temporary directory.
    path = createBelow(__dirname) ?? createBelow(tmpdir());
  }
}

/**
 * Reopens a worker's file as a `FileHandle`. Node closes those however the worker ends, but under the option
 * `trackUnmanagedFds: false` it does not close the plain descriptors of a worker that is terminated.
 */
async function moveToHandle() {
  const directory = process.platform === 'linux' ? '/proc/self/fd' : '/dev/fd';
  const opened = await openHandle(`${directory}/${ownDescriptor()}`, O_WRONLY);
  ignoringErrors(() => closeSync(ownDescriptor()));
  handle = opened;
  fd = opened.fd;
}

/** Returns false if the file could not be created anywhere. */
function open() {
  create();
  if (fd === undefined) return false;
  inode = fstatSync(fd).ino;
  // Node leaks a file whose open is under way when its worker ends. Brief workers are common, so the reopening waits.
  if (threadId !== MAIN_THREAD_ID) setTimeout(() => moveToHandle().catch(() => {}), REOPEN_DELAY_MS).unref();
  if (path) process.on('worker', removeJournalAfter);
  return true;
}

/** Returns the file's descriptor, or throws if the number no longer refers to the file. */
function ownDescriptor() {
  isSuspect &&= ignoringErrors(() => fd !== undefined && fstatSync(fd).ino) !== inode;
  if (isSuspect || fd === undefined) throw new Error('the journal has been closed');
  return fd;
}

/**
 * Returns false if the text could not be written whole. The write names its position, because such a write fails on
 * a pipe or a socket that has taken over the number.
 * @param {string} text
 */
function append(text) {
  const written = ignoringErrors(() => writeSync(ownDescriptor(), text, size));
  const length = Buffer.byteLength(text);
  size += length;
  return written === length;
}

/**
 * Replaces the file's contents. Returns false if the text could not be written whole.
 * @param {string} text
 */
function replace(text) {
  size = 0;
  ignoringErrors(() => ftruncateSync(ownDescriptor()));
  return append(text);
}

/**
 * Has the inode checked before the next write, if `number` is the file's descriptor.
 * @param {unknown} number A descriptor that the application has closed, or been given.
 */
function suspectIfOurs(number) {
  isSuspect ||= number === fd;
}

/** Cleans up as the thread exits. The main thread's file stays open for the application's own `exit` listeners. */
function close() {
  removeName();
  if (threadId === MAIN_THREAD_ID) return;
  if (!handle) ignoringErrors(() => closeSync(ownDescriptor()));
  fd = undefined;
}

module.exports = { append, close, open, replace, size: () => size, suspectIfOurs };
