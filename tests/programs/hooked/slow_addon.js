// Opens a database with a callback while the thread pool is blocked, as it can be by a busy disk.
process.env.UV_THREADPOOL_SIZE = '1';
const { execFileSync } = require('node:child_process');
const fs = require('node:fs');
const { setTimeout: sleep } = require('node:timers/promises');
const { promisify } = require('node:util');
const LevelDOWN = require('leveldown');
const rounds = require('./rounds.js');

execFileSync('mkfifo', ['gate']);
const kept = [];

rounds(async () => {
  // This open blocks until the other end is opened.
  const reader = fs.promises.open('gate', 'r');
  const writer = sleep(150).then(() => fs.openSync('gate', 'w'));
  const database = LevelDOWN(`slow${kept.length}`);
  await promisify(database.open.bind(database))(); // @slow
  // Any later call of the addon makes the hook take its last look.
  kept.push(database, LevelDOWN('unopened'));
  await (await reader).close();
  fs.closeSync(await writer);
});
