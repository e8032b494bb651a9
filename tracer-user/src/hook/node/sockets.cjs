// Wraps connections, servers and datagram sockets. Each gets its descriptor some time after the call that asked for it,
// so that call is remembered until then.
'use strict';

const dgram = require('node:dgram');
const { subscribe } = require('node:diagnostics_channel');
const { errorMonitor } = require('node:events');
const net = require('node:net');
const { getSystemErrorName } = require('node:util');
const { captureCaller } = require('./callers.cjs');
const connections = require('./connections.cjs');
const descriptors = require('./descriptors.cjs');
const { removeOwnFrames } = require('./errors.cjs');
const journal = require('./journal.cjs');
const traffic = require('./traffic.cjs');
const { ignoringErrors, symbolOf, wrap } = require('./wrap.cjs');

/** @type {WeakMap<object, import('./stacks.cjs').Origin | undefined>} The call that asked for each socket or server. */
const origins = new WeakMap();
/** @type {WeakSet<object>} The libuv handles that `noteHandle` has seen. */
const seenHandles = new WeakSet();

/**
 * Notes the descriptor of a libuv handle, if it has one, and returns the note.
 * @param {import('./stacks.cjs').Origin | undefined} origin
 * @param {any} handle
 */
function noteDescriptor(origin, handle) {
  const note = descriptors.opened(origin, handle?.fd);
  traffic.track(note, handle);
  return note;
}

/**
 * Notes the descriptor of a libuv handle, now or once it has one.
 * @param {object} socket
 * @param {any} outer The handle, or the TLS layer over it.
 */
function noteHandle(socket, outer) {
  const origin = origins.get(socket);
  const handle = outer?._parent ?? outer;
  if (!handle || seenHandles.has(handle)) return;
  seenHandles.add(handle);
  let isNoted = false;
  const tryToNote = () => {
    const note = noteDescriptor(origin, handle);
    if (note) connections.setNote(socket, note);
    return (isNoted = note !== undefined);
  };
  if (tryToNote()) return;
  // libuv creates the socket when the handle is first bound or connected.
  for (const name of ['bind', 'bind6', 'connect', 'connect6']) {
    wrap(handle, name, (original, self, args) => {
      const status = Reflect.apply(original, self, args);
      ignoringErrors(() => {
        if (isNoted || tryToNote() || status >= 0) return;
        journal.recordFailure(origin, 'socket', { code: getSystemErrorName(status) });
      });
      return status;
    });
  }
}

/**
 * Wraps a method so that `before` and `after` are called with its receiver. `after` is skipped if the method throws.
 * @param {object} prototype
 * @param {string | symbol} name
 * @param {{before?: (socket: any) => void, after?: (socket: any) => void}} steps
 */
function around(prototype, name, { before, after }) {
  wrap(prototype, name, (original, self, args) => {
    ignoringErrors(() => before?.(self));
    const result = Reflect.apply(original, self, args);
    ignoringErrors(() => after?.(self));
    return result;
  });
}

module.exports = function install() {
  const rememberOrigin = (/** @type {object} */ socket) => origins.set(socket, captureCaller());
  const noteOpen = (/** @type {any} */ socket) => noteHandle(socket, socket._handle);
  const noteClose = (/** @type {any} */ socket) => descriptors.closed(socket._handle?.fd);

  const connection = net.Socket.prototype;
  around(connection, 'connect', {
    before: (socket) => {
      rememberOrigin(socket);
      connections.add(socket);
    },
    after: (socket) => {
      noteOpen(socket);
      // The error of a call that has failed at once was made below this wrapper, and is emitted a tick later.
      removeOwnFrames(socket.errored);
    },
  });
  // When a host name has several addresses, Node tries each with a new handle.
  around(connection, symbolOf(connection, 'kReinitializeHandle'), { before: noteClose, after: noteOpen });
  around(connection, '_destroy', { before: noteClose });

  around(net.Server.prototype, 'listen', { before: rememberOrigin });
  around(net.Server.prototype, '_listen2', {
    after: (server) => {
      // A server without a handle has failed, with an error such as EADDRINUSE that it is about to emit.
      if (server._handle) noteOpen(server);
      else server.once(errorMonitor, (/** @type {Error} */ error) => ignoringErrors(() => removeOwnFrames(error)));
    },
  });
  around(net.Server.prototype, 'close', { before: noteClose });
  // An accepted connection is charged to the server's `listen`.
  subscribe('net.server.socket', (/** @type {any} */ { socket }) => {
    ignoringErrors(() => noteDescriptor(origins.get(socket._server), socket._handle));
  });

  const handleOf = (/** @type {any} */ socket) => socket[symbolOf(socket, 'state symbol')].handle;
  around(dgram.Socket.prototype, 'bind', {
    before: (socket) => {
      rememberOrigin(socket);
      noteHandle(socket, handleOf(socket));
    },
  });
  around(dgram.Socket.prototype, 'close', { before: (socket) => descriptors.closed(handleOf(socket)?.fd) });
};
