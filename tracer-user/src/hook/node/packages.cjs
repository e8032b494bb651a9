// Tells roughly whose code a file is. That only decides which stacks are worth taking, and fdtrace judges them itself.
'use strict';

const { realpathSync } = require('node:fs');
const { ignoringErrors } = require('./wrap.cjs');

/** @param {string} file */
const directoryOf = (file) => /^(?:file:\/\/)?(.*\/node_modules\/(?:@[^/]+\/)?[^/]+)\//.exec(file)?.[1];

/** An application that was installed as a package lies below `node_modules` too. */
const ownDirectory = ignoringErrors(() => directoryOf(realpathSync(process.argv[1])));

/**
 * Returns the directory of the dependency that a file lies in, if it does.
 * @param {string} file
 */
function dependencyOf(file) {
  const directory = directoryOf(file);
  return directory === ownDirectory ? undefined : directory;
}

/** @param {string} file */
const isApplication = (file) => !file.startsWith('node:') && !dependencyOf(file);

module.exports = { dependencyOf, isApplication };
