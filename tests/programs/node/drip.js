// Leaks one descriptor in each round.
const fs = require('node:fs');
const rounds = require('./rounds.js');

rounds(() => fs.openSync('/dev/null')); // @leak
