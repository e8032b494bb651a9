// Prints all that a program could notice about the functions that the hook wraps.
// The test compares its output with and without the hook.
const childProcess = require('node:child_process');
const dgram = require('node:dgram');
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');
const { promisify } = require('node:util');

const say = (...values) => console.log(JSON.stringify(values));
const failure = (error) => [error.name, error.code, error.message];

function attempt(call) {
  try {
    return call();
  } catch (error) {
    return failure(error);
  }
}

async function main() {
  const { ChildProcess, execSync, spawn, spawnSync } = childProcess;
  const functions = [fs.open, fs.openSync, fs.close, fs.opendir, fs.watch, fs.promises.open, fs.ReadStream, execSync];
  for (const wrapped of [...functions, ChildProcess.prototype.spawn, net.Socket.prototype.connect, process.kill]) {
    say(wrapped.name, wrapped.length, Reflect.ownKeys(wrapped).map(String));
  }
  say(Object.keys(Object.getOwnPropertyDescriptor(net.Socket.prototype, '_destroy')));
  say(Object.keys(globalThis), Object.keys(fs), Error.stackTraceLimit, String(Error.prepareStackTrace));
  say(process.getActiveResourcesInfo(), (await import('node:fs')).openSync === fs.openSync);

  const mistakes = [() => fs.openSync('missing'), () => fs.open(7), () => fs.closeSync(900), () => fs.watch('missing')];
  for (const call of [...mistakes, () => spawn(''), () => process.kill(0, 'NOPE'), () => execSync('exit 3')]) {
    say(attempt(call));
  }
  say(await promisify(fs.open)('missing').catch(failure), await fs.promises.opendir('missing').catch(failure));
  fs.promises.open('ignored');
  say(failure((await once(process, 'unhandledRejection'))[0]));
  say(failure((await once(spawn('no-such-program'), 'error'))[0]), spawnSync('no-such-program').error.code);
  say(await promisify(childProcess.exec)('echo hello'));

  class Lines extends fs.ReadStream {}
  for (const stream of [fs.createReadStream(__filename), new Lines(__filename), fs.ReadStream(__filename)]) {
    say(stream.constructor.name, stream.constructor === fs.ReadStream, stream instanceof fs.FileReadStream);
    say(function () { return new Error().stack.split('\n')[1].split(' (')[0]; }.call(stream));
    say(stream.eventNames().map(String), (await stream.toArray()).join('').length);
  }
  const handle = await fs.promises.open(__filename);
  say(Object.keys(handle), await handle.close(), await handle.close(), handle.fd);
  for await (const entry of await fs.promises.opendir('.')) if (entry.name === 'side_effects.js') say(entry.isFile());

  const server = net.createServer((socket) => socket.end('hi')).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const client = net.connect({ port: server.address().port, host: 'localhost', autoSelectFamily: true });
  say(client.eventNames().map(String), (await client.toArray()).join(''));
  server.close();
  const datagrams = dgram.createSocket('udp4').bind(0, '127.0.0.1');
  await once(datagrams, 'listening');
  datagrams.close();

  const child = spawn('sleep', ['30']);
  say(child.eventNames().map(String), child.kill(0), child.kill(), await once(child, 'exit'), child.kill());

  const spied = [];
  const { stringify } = JSON;
  JSON.stringify = process.cwd = () => spied.push('called');
  fs.closeSync(fs.openSync('side_effects.js'));
  JSON.stringify = stringify;
  say(spied);
  process.cwd = () => __dirname;

  // With `Error` frozen, a hook that changed its settings would throw.
  Object.freeze(Error);
  fs.closeSync(fs.openSync(__filename));
  fs.openSync('fatal');
}

main();
