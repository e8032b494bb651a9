// Takes connections from pools in the ways that no write gives away: without using them, and by waiting for another
// caller to give them back.
const rounds = require('./rounds.js');
const { postgres, mysql } = require('./pool_clients.js')(6);

async function unused() {
  await postgres.query('SELECT 1'); // @innocent pg
  await postgres.connect(); // @pg
  await mysql.query('SELECT 1'); // @innocent mysql2
  await mysql.getConnection(); // @mysql2
}

async function waiting() {
  const held = [];
  while (postgres.idleCount > 0 || postgres.totalCount < 6) held.push(await postgres.connect()); // @holder
  const taken = new Promise((resolve) => {
    postgres.connect((_error, client) => client.query('SELECT 1', resolve)); // @waiter
  });
  for (const client of held) client.release(); // @releaser
  await taken;
}

rounds(process.argv[2] === 'waiting' ? waiting : unused);
