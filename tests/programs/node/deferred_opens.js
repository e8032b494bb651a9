// Calls libraries that open their sockets and watchers after the call has returned. Only the `leak` lines keep them.
const fs = require('node:fs');
const http = require('node:http');
const { once } = require('node:events');
const chokidar = require('chokidar');
const Redis = require('ioredis');
const rounds = require('./rounds.js');

const ports = JSON.parse(fs.readFileSync('ports.json'));
const options = { host: '127.0.0.1', port: ports.silent, enableReadyCheck: false, disableClientInfo: true };
let folders = 0;

function newFolder() {
  const name = `folder${folders++}`;
  fs.mkdirSync(name);
  for (const file of ['a', 'b']) fs.writeFileSync(`${name}/${file}`, '');
  return name;
}

import('got').then(({ default: got }) =>
  rounds(async () => {
    const web = `http://127.0.0.1:${ports.http}`;
    const [first, second] = [newFolder(), newFolder()];
    const kept = new Redis(options); // @leak ioredis
    const closed = new Redis(options); // @tidy ioredis
    const watcher = chokidar.watch(first); // @leak chokidar
    const brief = chokidar.watch(second); // @tidy chokidar
    const answers = [
      got(web, { agent: { http: new http.Agent({ keepAlive: true }) } }), // @leak got
      got(web, { agent: { http: new http.Agent() } }), // @tidy got
    ];
    await Promise.all([...[kept, closed, watcher, brief].map((emitter) => once(emitter, 'ready')), ...answers]);
    closed.disconnect();
    await Promise.all([once(closed, 'end'), brief.close()]);
  }),
);
