// Sees which call each connection of a pool is lent to. The write that follows may come some ticks later, from the code
// that gave the connection back, or not at all, so only the checkout itself shows that for certain.
'use strict';

const { subscribe } = require('node:diagnostics_channel');
const EventEmitter = require('node:events');
const { ClientRequest } = require('node:http');
const { isPromise, isProxy } = require('node:util').types;
const { captureCaller } = require('./callers.cjs');
const connections = require('./connections.cjs');
const { captureOrigin } = require('./stacks.cjs');
const { beforeCallback, beforeLibrarySettling, ignoringErrors, wrap } = require('./wrap.cjs');

/** @typedef {import('./stacks.cjs').Stack} Stack */

/** The names that pools give to the method which takes a connection out. */
const CHECKOUT_METHODS = ['acquire', 'checkOut', 'connect', 'getConnection'];
/** A client keeps its socket this many properties away at most, as in `client.connection.stream`. */
const MAX_SOCKET_DEPTH = 3;
const MAX_SEARCHED_OBJECTS = 200;
/** `fetch` gives this reason when it ends the connection of a response that was dropped unread. */
const RESPONSE_COLLECTED = 'Response object has been garbage collected';

/** @type {WeakMap<object, Stack | undefined>} The call that made each request of `http` or `fetch`. */
const requesters = new WeakMap();
/** @type {WeakMap<object, object>} The socket of each client that a pool has lent out, and of each request of `fetch`. */
const sockets = new WeakMap();
/** @type {WeakSet<object>} */
const seenPrototypes = new WeakSet();
/** One pool's method often just calls another's, and only the outer call has to be followed. */
let isInCheckout = false;

/**
 * The objects that are the values of an object's own properties. No getter and no proxy of the application is run.
 * @param {object} object
 * @returns {object[]}
 */
function objectsIn(object) {
  if (isProxy(object) || ArrayBuffer.isView(object) || Array.isArray(object)) return [];
  const values = Reflect.ownKeys(object).map((key) => Object.getOwnPropertyDescriptor(object, key)?.value);
  return values.filter((value) => typeof value === 'object' && value !== null);
}

/**
 * Finds the nearest socket that a client leads to. Two at the same distance give none, as either may be another's.
 * @param {object} client
 * @param {object} pool This leads to all the other clients, and so is not searched.
 */
function socketOf(client, pool) {
  const seen = new Set([pool]);
  let level = [client];
  for (let depth = 0; depth <= MAX_SOCKET_DEPTH && seen.size < MAX_SEARCHED_OBJECTS; depth++) {
    level = [...new Set(level)].filter((object) => !seen.has(object));
    const found = level.flatMap((object) => {
      const known = sockets.get(object);
      return known && !Reflect.get(known, 'destroyed') ? known : connections.isConnection(object) ? object : [];
    });
    if (found.length > 0) return new Set(found).size === 1 ? found[0] : undefined;
    for (const object of level) seen.add(object);
    level = level.flatMap(objectsIn);
  }
  return undefined;
}

/** @type {import('./wrap.cjs').Trap} */
function trapCheckout(original, pool, args) {
  if (isInCheckout) return Reflect.apply(original, pool, args);
  const stack = captureOrigin()?.stack;
  const onClient = (/** @type {object} */ client) => {
    const socket = socketOf(client, pool);
    if (!socket) return;
    sockets.set(client, socket);
    connections.lend(socket, { how: 'checkout', stack });
  };
  beforeCallback(args, (_error, client) => client && onClient(client));
  isInCheckout = true;
  try {
    const result = Reflect.apply(original, pool, args);
    return isPromise(result) ? beforeLibrarySettling(result, onClient) : result;
  } finally {
    isInCheckout = false;
  }
}

/**
 * Notes the call that makes a request, or wraps the class of a pool. That is any class with "Pool" in its name.
 * @param {object} emitter
 */
function recognise(emitter) {
  if (emitter instanceof ClientRequest) requesters.set(emitter, captureCaller()?.stack);
  let prototype = Object.getPrototypeOf(emitter);
  for (
    ;
    prototype instanceof EventEmitter && !seenPrototypes.has(prototype);
    prototype = Object.getPrototypeOf(prototype)
  ) {
    seenPrototypes.add(prototype);
    if (!prototype.constructor.name.includes('Pool')) continue;
    for (const name of CHECKOUT_METHODS) if (Object.hasOwn(prototype, name)) wrap(prototype, name, trapCheckout);
  }
}

function install() {
  wrap(ClientRequest.prototype, 'onSocket', (original, request, args) => {
    ignoringErrors(() => {
      const how = request.agent?.keepAlive || request.agent?.maxSockets < Infinity ? 'checkout' : 'request';
      connections.lend(args[0], { how, stack: requesters.get(request) });
    });
    return Reflect.apply(original, request, args);
  });
  // `fetch` is built on undici, which publishes these.
  subscribe('undici:request:create', (/** @type {any} */ { request }) => {
    ignoringErrors(() => requesters.set(request, captureCaller()?.stack));
  });
  subscribe('undici:client:sendHeaders', (/** @type {any} */ { request, socket }) => {
    ignoringErrors(() => {
      sockets.set(request, socket);
      connections.lend(socket, { how: 'checkout', stack: requesters.get(request) });
    });
  });
  subscribe('undici:request:error', (/** @type {any} */ { request, error }) => {
    if (error === RESPONSE_COLLECTED) ignoringErrors(() => connections.recordCollected(sockets.get(request)));
  });
}

module.exports = { install, recognise };
