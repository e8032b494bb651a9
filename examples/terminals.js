// A service that runs each command on a terminal, and leaves three descriptors behind each time.
const fs = require('node:fs');
const { spawnSync } = require('node:child_process');
const { setTimeout: sleep } = require('node:timers/promises');

/** @param {string} command */
function runOnTerminal(command) {
  const stdio = ['r', 'w', 'w'].map((mode) => fs.openSync('/dev/ptmx', mode));
  spawnSync(command, { stdio });
}

async function serve() {
  for (let message = 0; message < 6; message++) {
    runOnTerminal('true');
    await sleep(300);
  }
}

serve();
