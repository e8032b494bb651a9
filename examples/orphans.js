// A service that starts a server through a wrapper, and stops only the wrapper.
// The servers end by themselves after 20 seconds.
const { spawn } = require('node:child_process');
const { setTimeout: sleep } = require('node:timers/promises');

function startServer() {
  return spawn('sh', ['-c', 'sleep 20; exit'], { stdio: 'ignore' });
}

/** @param {import('node:child_process').ChildProcess} server */
function disposeSession(server) {
  server.kill();
}

async function serve() {
  for (let session = 0; session < 6; session++) {
    const server = startServer();
    await sleep(100);
    disposeSession(server);
    await sleep(300);
  }
}

serve();
