// Each round makes a correct call through each pool, and then one that keeps the same connection for good.
// With the argument `warm`, the pools are filled before the trace, so that nothing is dialled during it.
const http = require('node:http');
const https = require('node:https');
const { once } = require('node:events');
const { setTimeout: sleep } = require('node:timers/promises');
const rounds = require('./rounds.js');

const SIZE = 6;
const { web, secureWeb, agent, secureAgent, postgres, mysql } = require('./pool_clients.js')(SIZE);
// The collector would cancel a response that nothing refers to.
const kept = [];

async function readAll(request) {
  const [response] = await once(request, 'response');
  await once(response.resume(), 'end');
}

async function correctCalls() {
  await (await fetch(web)).json(); // @correct fetch
  await readAll(http.get(web, { agent })); // @correct http
  await readAll(https.get(secureWeb, { agent: secureAgent })); // @correct https
  const client = await postgres.connect(); // @correct pg
  await client.query('SELECT 1');
  client.release();
  const connection = await mysql.getConnection(); // @correct mysql2
  await connection.query('SELECT 1');
  connection.release();
}

async function leakingCalls() {
  kept.push(await fetch(`${web}/large`)); // @fetch
  await once(http.get(`${web}/large`, { agent }), 'response'); // @http
  await once(https.get(`${secureWeb}/large`, { agent: secureAgent }), 'response'); // @https
  const client = await postgres.connect(); // @pg checkout
  await client.query('SELECT 1'); // @pg
  const connection = await mysql.getConnection(); // @mysql2 checkout
  await connection.query('SELECT 1'); // @mysql2
}

// A pool dials only when all its connections are taken, so this holds on to each until there are enough.
async function fill() {
  const many = (take) => Promise.all(Array.from({ length: SIZE }, take));
  await many(async () => (await fetch(web)).json());
  await many(() => readAll(http.get(web, { agent })));
  await many(() => readAll(https.get(secureWeb, { agent: secureAgent })));
  for (const client of await many(() => postgres.connect())) client.release();
  for (const connection of await many(() => mysql.getConnection())) connection.release();
}

(process.argv[2] === 'warm' ? fill() : Promise.resolve()).then(() =>
  rounds(async () => {
    await correctCalls();
    // fetch takes a connection back a little after the response has ended.
    await sleep(10);
    await leakingCalls();
  }),
);
