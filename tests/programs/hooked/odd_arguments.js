// Passes arguments that JSON cannot hold as they are. It tests that they damage no line of the journal.
const { spawn } = require('node:child_process');
const rounds = require('./rounds.js');

rounds(() => {
  // The hook cuts long commands, and one of these two is cut within a surrogate pair.
  for (const start of ['', 'x']) {
    const child = spawn('sh', ['-c', 'exec sleep 60', '\\ud800', start + '😀'.repeat(200)], { stdio: 'ignore' }); // @spawn
    try {
      process.kill(child);
    } catch {
      // Node refuses a child in place of its pid.
    }
  }
});
