// Follows the objects of `fs` that own what they have opened, until they are closed or garbage-collected. They are
// `FileHandle`s, `Dir`s and watchers.
'use strict';

const closes = require('./closes.cjs');
const journal = require('./journal.cjs');
const { beforeSettling, ignoringErrors, symbolOf, wrap } = require('./wrap.cjs');

/** @typedef {import('./journal.cjs').Note} Note */

/** @type {WeakMap<object, Note>} The note on each `Dir` and watcher. */
const notes = new WeakMap();
/** @type {WeakSet<object>} The prototypes whose methods have been wrapped. */
const wrappedPrototypes = new WeakSet();

/** @type {FinalizationRegistry<() => void>} Each entry is what to do once its object has been collected. */
const finalizers = new FinalizationRegistry(ignoringErrors);

/**
 * Calls `wrapMethods` with the prototype of `object`, unless it has been called with that before.
 * @param {object} object
 * @param {(prototype: object) => void} wrapMethods
 */
function oncePerClass(object, wrapMethods) {
  const prototype = Object.getPrototypeOf(object);
  if (!wrappedPrototypes.has(prototype)) wrapMethods(prototype);
  wrappedPrototypes.add(prototype);
}

/**
 * Ends the note when an iterator is done. The iterator then closes what it reads from, but not through a public
 * method that could be wrapped.
 * @param {object} iterator
 * @param {() => void} end
 */
function endWithIteration(iterator, end) {
  for (const name of ['next', 'return', 'throw']) {
    wrap(iterator, name, (original, self, args) =>
      beforeSettling(Reflect.apply(original, self, args), (result) => result.done && end(), end),
    );
  }
  return iterator;
}

/**
 * @param {import('node:fs/promises').FileHandle} handle
 * @param {Note | undefined} note
 */
function followFileHandle(handle, note) {
  if (!note) return;
  const { fd } = handle;
  finalizers.register(handle, forgottenFile(fd, note), handle);
  let isClosed = false;
  // Each `FileHandle` has a `close` of its own.
  wrap(handle, 'close', (original, self, args) => {
    if (isClosed || handle.fd < 0) return Reflect.apply(original, self, args);
    isClosed = true;
    finalizers.unregister(handle);
    const ended = ignoringErrors(() => closes.closing(fd));
    return beforeSettling(Reflect.apply(original, self, args), () => ended?.(), ended);
  });
  oncePerClass(handle, wrapTransfer);
}

/**
 * The descriptor of a handle that is sent to another thread outlives the object here.
 * @param {object} prototype
 */
function wrapTransfer(prototype) {
  wrap(prototype, symbolOf(prototype, 'messaging_transfer_symbol'), (original, self, args) => {
    finalizers.unregister(self);
    return Reflect.apply(original, self, args);
  });
}

/**
 * This is a function of its own, because a closure that was made beside the handle would keep that alive.
 * @param {number} fd
 * @param {Note} note
 */
function forgottenFile(fd, note) {
  return () => {
    // If other code has closed the number, the handle was not what kept the file open.
    if (note.wasClosed) return;
    journal.recordCollected(note);
    journal.endNote(note);
    closes.collected(fd, note);
  };
}

/** @param {Note} note */
function forgottenDirectory(note) {
  return () => {
    if (!note.end) journal.recordCollected(note);
    journal.endNote(note);
  };
}

/**
 * Ends the note when a `Dir` or a watcher is closed.
 * @param {object} owner
 * @param {Note | undefined} note
 */
function endWhenClosed(owner, note) {
  if (!note) return;
  notes.set(owner, note);
  oncePerClass(owner, (prototype) => {
    for (const name of ['close', 'closeSync']) {
      wrap(prototype, name, (original, self, args) => {
        // A close that throws, as it does during a read, leaves the directory open.
        const result = Reflect.apply(original, self, args);
        ignoringErrors(() => journal.endNote(notes.get(self)));
        return result;
      });
    }
    for (const name of ['entries', Symbol.asyncIterator]) {
      wrap(prototype, name, (original, self, args) =>
        endWithIteration(Reflect.apply(original, self, args), () => journal.endNote(notes.get(self))),
      );
    }
  });
}

/**
 * @param {import('node:fs').Dir} directory
 * @param {Note | undefined} note
 */
function followDirectory(directory, note) {
  endWhenClosed(directory, note);
  if (note) finalizers.register(directory, forgottenDirectory(note));
}

/**
 * @param {object} events What `fs.promises.watch` has returned.
 * @param {Note | undefined} note
 */
function followWatchIterator(events, note) {
  const end = journal.endNote.bind(undefined, note);
  finalizers.register(events, end);
  return endWithIteration(events, end);
}

module.exports = { endWhenClosed, followDirectory, followFileHandle, followWatchIterator };
