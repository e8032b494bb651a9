// Is gone long before anyone could read its heap.
const fs = require('node:fs');

function leak() {
  fs.openSync('/dev/null'); // @leak
}

leak(); // @caller
process.kill(process.pid, 'SIGKILL');
