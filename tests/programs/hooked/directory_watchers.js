// Watches the same directory again and again, and closes only some of the watchers.
const fs = require('node:fs');
const rounds = require('./rounds.js');

fs.mkdirSync('watched');
fs.watch('watched'); // @at the start
let previous;

rounds(() => {
  fs.watch('watched'); // @leak
  previous?.close();
  previous = fs.watch('watched'); // @replaced
});
