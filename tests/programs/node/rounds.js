// Lets a test drive a script: it does a round of work for each line on standard input, or a single one in a launch.
const fs = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');

async function awaitFile(path) {
  while (!fs.existsSync(path)) await sleep(10);
}

module.exports = function rounds(work) {
  // Otherwise the collector may close what a finished round has kept.
  globalThis.work = work;
  if (process.env.ONE_ROUND) {
    module.exports.linger();
    return process.env.AWAITS_PROBES ? awaitFile('go').then(work) : setTimeout(work, 200);
  }
  process.stdin.on('data', async () => {
    await work();
    console.log('waiting');
  });
  // Node's pool and its spare descriptor come first, so that they are not a part of the trace.
  fs.stat('.', () => console.log('waiting'));
};

// Node frees its heap when it runs out of work. This puts that off, so that fdtrace has time to read the last frames.
module.exports.linger = () => process.once('beforeExit', () => setTimeout(() => {}, 1000));
