// Keeps file streams in the way that its argument names. Node opens their files a tick after their callers have returned.
// It tests that each stream is charged to its own caller, and to no other code.
const fs = require('node:fs');
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const { Worker, isMainThread, parentPort } = require('node:worker_threads');
const rounds = require('./rounds.js');

const kept = [];
const keep = (stream) => (kept.push(stream), once(stream, 'open'));
let round = 0;
let worker;

const ways = {
  async mixed() {
    const calls = [
      () => keep(fs.createReadStream(__filename)), // @read
      () => once(fs.createReadStream(__filename).resume(), 'close'), // @drained
      () => keep(fs.createWriteStream('log.txt')), // @write
    ];
    await Promise.all([...calls, ...calls].map((call) => call()));
  },

  // The script must run with --allow-natives-syntax.
  async optimized() {
    const open = () => fs.createReadStream(__filename); // @optimized
    new Function('f', '%PrepareFunctionForOptimization(f)')(open);
    for (let count = 0; count < 40; count++) {
      if (count === 20) new Function('f', '%OptimizeFunctionOnNextCall(f)')(open);
      await keep(open());
    }
  },

  async moved() {
    if (round++ === 0) return globalThis.gc();
    await keep(fs.createReadStream(__filename)); // @moved
  },

  // Innocent code reads the variable that fdtrace watches, and the next task belongs to something else.
  async decoys() {
    const { ReadStream } = fs;
    kept.push(kept instanceof fs.ReadStream); // @getter
    await keep(new ReadStream(__filename)); // @cached constructor
    try {
      fs.createReadStream(); // @throws
    } catch {
      process.nextTick(fs.openSync, __filename); // @tick
    }
    await sleep(0);
  },

  // A promise calls Node's function itself and nothing awaits it, so this script's code is on no stack.
  async unseen() {
    const wanted = kept.length + 3;
    for (let count = 0; count < 3; count++) Promise.resolve(__filename).then(fs.createReadStream).then(keep);
    while (kept.length < wanted || kept.some((stream) => stream.pending)) await sleep(1);
  },

  async worker() {
    if (worker) worker.postMessage('work');
    worker ??= new Worker(__filename);
    await once(worker, 'message');
  },
};

if (!isMainThread) {
  parentPort.on('message', async () => {
    await keep(fs.createReadStream(__filename)); // @in a worker
    parentPort.postMessage('done');
  });
  parentPort.postMessage('started');
} else {
  rounds(ways[process.argv[2]]);
}
