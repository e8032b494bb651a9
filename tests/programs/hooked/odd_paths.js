// Leaves things open by paths and calls that are easy to get wrong. It tests that each still has its line.
const fs = require('node:fs');
const rounds = require('./rounds.js');

fs.mkdirSync('outer/inner', { recursive: true });
fs.mkdirSync('outer/beside');
fs.symlinkSync('outer/inner', 'link');
const kept = [];

rounds(async () => {
  kept.push(fs.opendirSync('link/../beside')); // @behind link
  kept.push(fs.opendirSync(new TextEncoder().encode('outer/inner'))); // @bytes

  const busy = fs.opendirSync('outer'); // @failed close
  kept.push(busy);
  const reading = busy.read();
  try {
    busy.closeSync();
  } catch {
    // Node refuses to close a directory during a read.
  }
  await reading;

  process.chdir(fs.mkdtempSync(`${__dirname}/gone`));
  fs.rmdirSync(fs.realpathSync.native('.'));
  fs.openSync(__filename); // @no working directory
  process.chdir(__dirname);
});
