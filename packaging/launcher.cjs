#!/usr/bin/env node
// The `fdtrace` command of the npm package. It runs the program from the package that npm has chosen for this platform.
'use strict';

const { spawn } = require('node:child_process');
const { constants } = require('node:os');
const { isatty } = require('node:tty');

const platform = `${process.platform}-${process.arch}`;

function findProgram() {
  try {
    return require.resolve(`fdtrace-${platform}/fdtrace`);
  } catch {
    console.error(
      `fdtrace: the package fdtrace-${platform} is not installed. There is one for Linux and macOS on x64 and arm64: ` +
        'install fdtrace again, without --omit=optional',
    );
    return process.exit(1);
  }
}

const child = spawn(findProgram(), process.argv.slice(2), { stdio: 'inherit' });
// A terminal sends its Ctrl-C to the program too, which must not get it twice.
process.on('SIGINT', () => isatty(0) || child.kill('SIGINT'));
for (const signal of /** @type {const} */ (['SIGHUP', 'SIGTERM', 'SIGUSR1'])) process.on(signal, () => child.kill(signal));
child.on('exit', (status, signal) => {
  process.exitCode = signal ? 128 + constants.signals[signal] : (status ?? 1);
});
