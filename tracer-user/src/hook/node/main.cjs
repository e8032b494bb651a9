// The entry point of the hook, which Node preloads into a traced program. The hook wraps the functions of Node that
// open descriptors or start children, and writes the stack of each call to a journal that fdtrace reads.
//
// `../install.rs` joins the files of this directory into one, so each may require only those that are listed before it.
'use strict';

const { syncBuiltinESMExports } = require('node:module');
const installAddons = require('./addons.cjs');
const { rememberCreator } = require('./callers.cjs');
const children = require('./children.cjs');
const closes = require('./closes.cjs');
const connections = require('./connections.cjs');
const { onNewEmitter } = require('./emitters.cjs');
const installFiles = require('./files.cjs');
const journal = require('./journal.cjs');
const pools = require('./pools.cjs');
const installSockets = require('./sockets.cjs');
const { ignoringErrors } = require('./wrap.cjs');

/**
 * Marks a thread as hooked, so that the hook starts once however many copies of it are preloaded. The mark is put on
 * one of Node's functions, which every copy can reach and which the application is unlikely to inspect.
 */
const INSTALLED = Symbol.for('fdtrace.hook');

const INSTALLERS = [
  installFiles,
  closes.install,
  installSockets,
  connections.install,
  pools.install,
  children.install,
  installAddons,
  () => onNewEmitter([pools.recognise, rememberCreator]),
];

if (!(INSTALLED in syncBuiltinESMExports) && ignoringErrors(journal.start)) {
  Object.defineProperty(syncBuiltinESMExports, INSTALLED, { value: true });
  for (const install of INSTALLERS) ignoringErrors(install);
  // ES modules that import Node's functions by name get the wrapped ones only after this call.
  syncBuiltinESMExports();
}
