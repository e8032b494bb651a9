// Leaks one descriptor in each round, through the thread pool.
const fs = require('node:fs');
const rounds = require('./rounds.js');

rounds(() => new Promise((resolve) => fs.open('/dev/null', resolve))); // @leak
