// Asks node-pty for a terminal when the process has no descriptor left.
const fs = require('node:fs');
const pty = require('@lydell/node-pty');

try {
  for (;;) fs.openSync('/dev/null');
} catch {
  pty.spawn('true', [], {}); // @spawn
}
