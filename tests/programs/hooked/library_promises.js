// Prints what the application sees of a pool's promises, and of a mock of `fs` in a worker that outlives its start.
const EventEmitter = require('node:events');
const fs = require('node:fs');
const { Worker, isMainThread } = require('node:worker_threads');

class Pool extends EventEmitter {
  acquire() {
    return Object.assign(Promise.resolve({}), { cancel: () => 'cancelled' });
  }

  connect() {
    return (this.connecting ??= Promise.resolve({}));
  }
}

if (isMainThread) {
  const pool = new Pool();
  console.log(pool.acquire().cancel(), pool.connect() === pool.connect());
  new Worker(__filename);
} else {
  let calls = 0;
  fs.promises.open = async () => calls++;
  setTimeout(() => console.log(calls), 300);
}
