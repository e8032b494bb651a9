// Keeps the note on each open descriptor. A note holds the inode, so fdtrace can tell when a number has been closed and
// reused by code that the hook does not see.
'use strict';

const { fstatSync, statSync } = require('node:fs');
const { isAbsolute, resolve } = require('node:path');
const { cwd } = require('node:process');
const { fileURLToPath } = require('node:url');
const journalFile = require('./journal-file.cjs');
const journal = require('./journal.cjs');

/** @typedef {import('./journal.cjs').Note} Note */
/** @typedef {import('./stacks.cjs').Origin | undefined} Origin */

/** @type {Map<unknown, Note>} */
const byNumber = new Map();

/** @param {unknown} path A path in any form that `fs` accepts. */
function absolute(path) {
  if (path === undefined) return undefined;
  const text =
    path instanceof URL ? fileURLToPath(path) : String(path instanceof Uint8Array ? Buffer.from(path) : path);
  // `cwd` throws once the working directory has been removed, and an absolute path must still work then.
  return isAbsolute(text) ? resolve(text) : resolve(cwd(), text);
}

/**
 * Notes a new descriptor, and returns the note. Anything but a valid number is ignored.
 * @param {Origin} origin
 * @param {unknown} fd
 * @param {{path?: unknown, only?: string, names?: string[], is_from_addon?: boolean}} [details] `only` marks the number as
 *   a guess. `../records.rs` explains that and the others.
 */
function opened(origin, fd, details = {}) {
  if (typeof fd !== 'number' || fd < 0) return undefined;
  // If the number still has a note, it was closed without the hook seeing that.
  closed(fd);
  if (!origin) return undefined;
  const { ino, mode } = fstatSync(fd);
  const note = journal.addNote(origin, {
    what: 'descriptor',
    fd,
    inode: ino,
    mode,
    ...details,
    path: absolute(details.path),
  });
  byNumber.set(fd, note);
  return note;
}

/**
 * Ends the note on a descriptor, and returns it unless it had ended already.
 * @param {unknown} fd
 */
function closed(fd) {
  journalFile.suspectIfOurs(fd);
  const note = noteOn(fd);
  journal.endNote(note);
  byNumber.delete(fd);
  return note;
}

/**
 * Notes a watcher or a `Dir`. Node does not reveal their numbers, so fdtrace finds them by their inodes.
 * @param {Origin} origin
 * @param {'watch' | 'directory'} what
 * @param {unknown} path
 */
function openedUnnumbered(origin, what, path) {
  const name = absolute(path);
  if (!origin || !name) return undefined;
  // `name` could lead elsewhere, since it has lost any `..` that follows a symbolic link.
  const status = statSync(/** @type {import('node:fs').PathLike} */ (path));
  // macOS watches a directory through FSEvents, so no table shows that watcher.
  const isUnlisted = what === 'watch' && process.platform === 'darwin' && status.isDirectory();
  return journal.addNote(origin, { what, inode: status.ino, path: name, is_unlisted: isUnlisted || undefined });
}

/** @param {unknown} fd */
function noteOn(fd) {
  const note = byNumber.get(fd);
  return note?.end ? undefined : note;
}

/**
 * Whether an open descriptor has a note that is still true of it.
 * @param {number} fd
 */
function isNoted(fd) {
  return noteOn(fd)?.inode === fstatSync(fd).ino;
}

module.exports = { closed, isNoted, noteOn, opened, openedUnnumbered };
