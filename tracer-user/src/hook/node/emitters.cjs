// Tells the other parts about each new event emitter. Clients, pools, requests and watchers are all emitters, and the
// application's call that makes one is still on the stack at that moment.
'use strict';

const EventEmitter = require('node:events');
const { ignoringErrors, wrap } = require('./wrap.cjs');

/**
 * Has each listener called with an emitter, before its own class has set it up.
 * @param {((emitter: object) => void)[]} listeners
 */
function onNewEmitter(listeners) {
  wrap(EventEmitter, 'init', (original, self, args) => {
    for (const listener of listeners) ignoringErrors(() => listener(self));
    return Reflect.apply(original, self, args);
  });
}

module.exports = { onNewEmitter };
