// Prints the stack traces of errors that arise in or below the functions that the hook wraps.
// The test compares its output with and without the hook.
const childProcess = require('node:child_process');
const { once } = require('node:events');
const fs = require('node:fs');
const net = require('node:net');

function show(call) {
  try {
    call();
  } catch (error) {
    console.log(error.stack);
  }
}

const deep = (depth, call) => (depth === 0 ? show(call) : deep(depth - 1, call));

async function main() {
  const mistakes = [
    () => fs.openSync('missing'),
    () => fs.closeSync(900),
    () => fs.close(900, 'no function'),
    () => fs.watch('missing'),
    () => fs.createReadStream({}),
    () => net.connect({ port: -1 }),
    () => childProcess.execSync('exit 3'),
    () => process.kill(0, 'NOPE'),
  ];
  // A deep stack is cut short, and the hook's frames must not have used up its room.
  for (const call of mistakes) for (const depth of [0, 3, 20]) deep(depth, call);

  await fs.promises.open('missing').catch((error) => console.log(error.stack));
  console.log((await once(childProcess.spawn('no-such-program'), 'error'))[0].stack);
  await new Promise((resolve) => childProcess.spawn('true').on('exit', () => resolve(console.log(new Error().stack))));

  // The remaining traces may end differently, but must not show the hook either.
  const showOwnFrames = (error) => console.log(error.code, error.stack.match(/.*hook.cjs.*/g));
  await new Promise((resolve) => fs.open(__filename, () => resolve(showOwnFrames(new Error()))));
  await fs.promises.open(7).catch(showOwnFrames);
  showOwnFrames(childProcess.spawnSync('no-such-program').error);
  const server = net.createServer().listen(0);
  showOwnFrames((await once(net.createServer().listen(server.address().port), 'error'))[0]);
  server.close();
}

main();
