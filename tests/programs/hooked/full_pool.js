// Fills a pool as it starts, and later adds one more descriptor to it.
const fs = require('node:fs');
const rounds = require('./rounds.js');

const add = () => fs.openSync('/dev/null');
for (let i = 0; i < 30; i++) add();
rounds(add);
