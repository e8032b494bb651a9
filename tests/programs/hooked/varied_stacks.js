// Keeps a file and a child from one line each in each round, which the runtime reaches in another way each time.
const { spawn } = require('node:child_process');
const fs = require('node:fs');
const rounds = require('./rounds.js');

const schedulers = [setImmediate, setTimeout, process.nextTick];

rounds(async () => {
  const schedule = schedulers.pop();
  await new Promise((resolve) => schedule(() => resolve(fs.openSync(__filename)))); // @leak
  await new Promise((resolve) => schedule(() => resolve(spawn('sleep', ['60'], { stdio: 'ignore' })))); // @child
});
