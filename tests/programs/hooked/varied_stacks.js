// Keeps a file from one line in each round, which the runtime reaches in another way each time.
const fs = require('node:fs');
const rounds = require('./rounds.js');

const schedulers = [setImmediate, setTimeout, process.nextTick];

rounds(() => {
  const schedule = schedulers.pop();
  return new Promise((resolve) => schedule(() => resolve(fs.openSync(__filename)))); // @leak
});
