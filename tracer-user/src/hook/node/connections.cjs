// Tells fdtrace who is using each outgoing connection, so that a pooled one is charged to its last user.
//
// `pools.cjs` reports the checkouts of the pools that it recognises. For any other connection the stack at each request
// stands in, since whoever has taken a connection goes on to write to it.
'use strict';

const net = require('node:net');
const { captureCaller } = require('./callers.cjs');
const journal = require('./journal.cjs');
const { beforeMethod } = require('./wrap.cjs');

/** @typedef {import('./stacks.cjs').Stack} Stack */
/** @typedef {{how: 'checkout' | 'request', stack: Stack | undefined}} Use */

/**
 * @typedef {object} Connection
 * @property {import('./journal.cjs').Note} [note] There is none until the host's name has been looked up.
 * @property {Use} [lastUse]
 * @property {boolean} ignoresWrites Whether writes get no stacks, because a pool has named the present user or
 *   because the connection has served many requests outside any pool.
 * @property {number} requests How many requests have had their stacks taken.
 * @property {number} [bytesRead] How much the peer had sent by the latest request.
 */

/**
 * A client without a pool can send thousands of requests a second for as long as it runs, and their stacks would explain
 * nothing. So its users count as unknown after this many.
 */
const MAX_UNPOOLED_REQUESTS = 32;

/** @type {WeakMap<object, Connection>} The key is the socket. */
const connections = new WeakMap();

/** @param {any} socket A socket, or the TLS socket that has been put over one. */
const connectionOf = (socket) => connections.get(socket) ?? connections.get(socket?._parent);

/** @param {object} socket A socket that is about to connect. */
function add(socket) {
  connections.set(socket, { ignoresWrites: false, requests: 0 });
}

/**
 * @param {Connection} connection
 * @param {Use} use
 */
function record(connection, use) {
  connection.lastUse = use;
  if (connection.note) journal.recordUser(connection.note, use.how, use.stack);
}

/**
 * Gives a socket the note on its descriptor. It gets another for each further address that it tries.
 * @param {object} socket
 * @param {import('./journal.cjs').Note} note
 */
function setNote(socket, note) {
  const connection = connections.get(socket);
  if (!connection) return;
  connection.note = note;
  if (connection.lastUse) record(connection, connection.lastUse);
}

/**
 * Records that a socket has been given to the caller with this stack.
 * @param {object} socket
 * @param {Use} use
 */
function lend(socket, use) {
  const connection = connectionOf(socket);
  if (!connection) return;
  connection.ignoresWrites = use.stack?.hasApplication ?? false;
  record(connection, use);
}

/** @param {object | undefined} socket A socket that is being closed because the garbage collector has found its user. */
function recordCollected(socket) {
  const note = connectionOf(socket)?.note;
  if (note) journal.recordCollected(note);
}

/** @param {object} value */
const isConnection = (value) => connections.has(value);

/** @param {Stack} dialler */
const mayBePooled = (dialler) => dialler.mayHavePool || !dialler.hasApplication;

/**
 * Whether a write is made for another caller than its stack suggests. A pool may be handing the connection on from the
 * code that has released it, or the peer's answer may have let the client send what it had queued.
 * @param {Stack} stack
 */
function isForAnother({ innerFrames }) {
  return innerFrames.some((frame) => /^[_#]*release|^onStreamRead$/.test(frame.function ?? ''));
}

/** @param {net.Socket} socket */
function onWrite(socket) {
  const connection = connectionOf(socket);
  if (!connection || connection.ignoresWrites || socket.connecting) return;
  // Further writes belong to the same request until the peer has answered.
  const { bytesRead } = socket;
  if (bytesRead === connection.bytesRead) return;
  connection.bytesRead = bytesRead;
  if (connection.requests++ === MAX_UNPOOLED_REQUESTS && connection.note && !mayBePooled(connection.note.stack)) {
    connection.ignoresWrites = true;
    return record(connection, { how: 'request', stack: undefined });
  }
  const stack = captureCaller()?.stack;
  record(connection, { how: 'request', stack: stack && !isForAnother(stack) ? stack : undefined });
}

function install() {
  beforeMethod(net.Socket.prototype, '_writeGeneric', onWrite);
}

module.exports = { add, install, isConnection, lend, recordCollected, setNote };
