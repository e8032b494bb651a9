// Opens of one file, all at once and in every asynchronous way. Some are kept and some are closed.
const fs = require('node:fs');
const rounds = require('./rounds.js');

const kept = [];
const ways = [
  () => new Promise((resolve) => fs.open(__filename, resolve)), // @callback
  async () => kept.push(await fs.promises.open(__filename)), // @promise
  async () => (await fs.promises.open(__filename)).close(), // @closed
  () => fs.promises.readFile(__filename),
  async () => kept.push(await fs.promises.opendir(__dirname)), // @directory
  () => new Promise((resolve) => fs.opendir(__dirname, (_, it) => resolve(kept.push(it)))), // @directory callback
  () => fs.promises.open('missing').catch(() => {}), // @missing
];

rounds(() => Promise.all(Array.from({ length: 50 }, () => ways.map((way) => way())).flat()));
