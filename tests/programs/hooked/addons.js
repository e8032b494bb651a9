// Opens databases in native addons, at once and on the thread pool, beside calls that close theirs.
const Database = require('better-sqlite3');
const { ClassicLevel } = require('classic-level');
const { promisify } = require('node:util');
const LevelDOWN = require('leveldown');
const rounds = require('./rounds.js');

const kept = [new Database('app.db')];
kept[0].pragma('journal_mode = WAL');
kept[0].exec('CREATE TABLE jobs (id)');

rounds(async () => {
  const database = new Database('app.db'); // @sqlite
  const level = new ClassicLevel(`level${kept.length}`); // @level
  await level.open(); // @level
  const older = LevelDOWN(`older${kept.length}`);
  await promisify(older.open.bind(older))(); // @callback
  // SQLite opens the log only now.
  database.prepare('SELECT * FROM jobs').all();
  kept.push(database, level, older);

  const other = new Database('other.db'); // @tidy
  other.exec('CREATE TABLE IF NOT EXISTS jobs (id)');
  other.close();
});
