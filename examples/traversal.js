// A service that looks through a directory for each message, and keeps every file open.
// Usage: node traversal.js DIRECTORY
const fs = require('node:fs');
const path = require('node:path');
const { setTimeout: sleep } = require('node:timers/promises');

/** @param {string} file */
function firstByte(file) {
  const fd = fs.openSync(file, 'r');
  fs.readSync(fd, Buffer.alloc(1));
  return fd;
}

function loadConfig() {
  fs.closeSync(firstByte(__filename));
}

/** @param {string} directory */
function scanSkills(directory) {
  for (const entry of fs.readdirSync(directory, { withFileTypes: true })) {
    const child = path.join(directory, entry.name);
    if (entry.isDirectory()) scanSkills(child);
    else firstByte(child);
  }
}

async function serve() {
  for (let message = 0; message < 6; message++) {
    loadConfig();
    scanSkills(process.argv[2] ?? '.');
    await sleep(300);
  }
}

serve();
