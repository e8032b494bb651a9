// Wraps the functions of `fs` that open and close files, directories, streams and watchers.
'use strict';

const fs = require('node:fs');
const { captureCaller } = require('./callers.cjs');
const { closing } = require('./closes.cjs');
const descriptors = require('./descriptors.cjs');
const handles = require('./handles.cjs');
const journal = require('./journal.cjs');
const { beforeCompletion, beforeSettling, ignoringErrors, hidingOwnFrames, rethrow, wrap } = require('./wrap.cjs');

/** @typedef {import('./stacks.cjs').Origin | undefined} Origin */
/** @typedef {(origin: Origin, result: any, path: unknown) => void} OnSuccess */

/**
 * While a stream opens or closes its file, this is the call that made the stream. Those come ticks later, when that
 * call is no longer on the stack.
 * @type {Origin}
 */
let streamOrigin;

/**
 * Wraps a function of `fs` that returns its result directly.
 * @param {string} name
 * @param {string} call The name under which a failure is recorded.
 * @param {OnSuccess} onSuccess
 */
function wrapSync(name, call, onSuccess) {
  wrap(fs, name, (original, self, args) => {
    const origin = captureCaller();
    let result;
    try {
      result = Reflect.apply(original, self, args);
    } catch (error) {
      ignoringErrors(() => journal.recordFailure(origin, call, error));
      rethrow(error);
    }
    ignoringErrors(() => onSuccess(origin, result, args[0]));
    return result;
  });
}

/**
 * Wraps the synchronous, callback and promise forms of a function of `fs`.
 * @param {string} name
 * @param {OnSuccess} onSuccess
 */
function wrapAllForms(name, onSuccess) {
  wrapSync(`${name}Sync`, name, onSuccess);
  wrap(fs, name, (original, self, args) => {
    const origin = streamOrigin ?? captureCaller();
    beforeCompletion(args, (error, result) => {
      if (error) journal.recordFailure(origin, name, error);
      else onSuccess(origin, result, args[0]);
    });
    return Reflect.apply(original, self, args);
  });
  wrap(fs.promises, name, (original, self, args) => {
    const origin = captureCaller();
    return beforeSettling(
      Reflect.apply(original, self, args),
      (result) => onSuccess(origin, result, args[0]),
      (error) => journal.recordFailure(origin, name, error),
    );
  });
}

/** @param {unknown} error What `fs.close` has failed with. Node does the same if that call has no callback. */
function throwIfFailed(error) {
  if (error) rethrow(error);
}

function wrapCloses() {
  wrap(fs, 'close', (original, self, [fd, callback = throwIfFailed]) => {
    const args = [fd, callback];
    const ended = ignoringErrors(() => closing(fd, streamOrigin?.stack));
    beforeCompletion(args, (error) => ended?.(error));
    return Reflect.apply(original, self, args);
  });
  wrap(fs, 'closeSync', (original, self, args) => {
    const ended = ignoringErrors(() => closing(args[0]));
    let result;
    try {
      result = Reflect.apply(original, self, args);
    } catch (error) {
      ignoringErrors(() => ended?.(error));
      rethrow(error);
    }
    ignoringErrors(() => ended?.());
    return result;
  });
}

/**
 * Wraps a class of streams, so that a stream's file is charged to the call that made the stream.
 * @param {'ReadStream' | 'WriteStream'} name
 */
function wrapStream(name) {
  /** @type {WeakMap<object, Origin>} */
  const origins = new WeakMap();
  /** @type {any} */
  const Stream = fs[name];
  // graceful-fs and other subclasses apply the constructor to an object of their own.
  /** @type {any} */
  const wrapped = new Proxy(Stream, {
    construct: hidingOwnFrames((original, args, derived) => {
      // With the proxy as the target of `new`, stack traces would name the stream after its base class.
      const stream = Reflect.construct(original, args, derived === wrapped ? original : derived);
      origins.set(stream, captureCaller());
      return stream;
    }),
    apply: hidingOwnFrames((original, self, args) => {
      const made = Reflect.apply(original, self, args);
      ignoringErrors(() => origins.set(made ?? self, captureCaller()));
      return made;
    }),
  });
  for (const method of ['_construct', '_destroy']) {
    wrap(Stream.prototype, method, (original, self, args) => {
      streamOrigin = origins.get(self);
      try {
        return Reflect.apply(original, self, args);
      } finally {
        streamOrigin = undefined;
      }
    });
  }
  Object.assign(fs, { [name]: wrapped, [`File${name}`]: wrapped });
  Stream.prototype.constructor = wrapped;
}

function wrapWatchers() {
  wrapSync('watch', 'watch', (origin, watcher, path) => {
    // Where a recursive watcher has no handle, it calls `fs.watch` for each of its parts.
    if (watcher._handle) handles.endWhenClosed(watcher, descriptors.openedUnnumbered(origin, 'watch', path));
  });
  wrap(fs.promises, 'watch', (original, self, args) => {
    const events = Reflect.apply(original, self, args);
    const note = ignoringErrors(() => descriptors.openedUnnumbered(captureCaller(), 'watch', args[0]));
    return handles.followWatchIterator(events, note);
  });
}

module.exports = function install() {
  wrapAllForms('open', (origin, result, path) => {
    // The promise form gives a `FileHandle`, and the others give a number.
    if (typeof result === 'number') descriptors.opened(origin, result, { path });
    else handles.followFileHandle(result, descriptors.opened(origin, result.fd, { path }));
  });
  wrapAllForms('opendir', (origin, directory, path) =>
    handles.followDirectory(directory, descriptors.openedUnnumbered(origin, 'directory', path)),
  );
  wrapCloses();
  wrapStream('ReadStream');
  wrapStream('WriteStream');
  wrapWatchers();
};
