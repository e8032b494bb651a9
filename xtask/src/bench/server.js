// An HTTP server that opens a file for each request. It prints its port, and times a loop for each line of input.
const fs = require('node:fs');
const http = require('node:http');

const server = http.createServer((_, response) => fs.readFile(__filename, (_, text) => response.end(text)));
server.listen(0, '127.0.0.1', () => console.log(/** @type {{port: number}} */ (server.address()).port));

process.stdin.on('data', (command) => {
  const [count, start] = [Number(String(command).split(' ')[1]), performance.now()];
  for (let i = 0; i < count; i++) fs.closeSync(fs.openSync(__filename, 'r'));
  console.log(((performance.now() - start) * 1e6) / count);
});
