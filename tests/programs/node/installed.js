// An application that the tests install under node_modules, with a dependency of its own.
const fs = require('node:fs');
const cache = require('@acme/cache');
const rounds = require('./rounds.js');

if (process.argv[2]) process.title = 'gateway';

rounds(() => {
  fs.openSync('/dev/null'); // @own
  cache.warm(); // @through the dependency
});
