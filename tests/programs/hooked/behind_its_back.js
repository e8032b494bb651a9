// A descriptor is closed, and its number reused, where the hook sees neither.
const fs = require('node:fs');
const rounds = require('./rounds.js');

const native = process.binding('fs');

rounds(() => {
  const fd = fs.openSync(__filename); // @innocent
  native.close(fd);
  if (native.open('/dev/zero', 0, 0) !== fd) throw new Error('the number was not reused');
});
