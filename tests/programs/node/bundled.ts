// TypeScript, which the tests bundle and minify.
import { openSync } from 'node:fs';
import rounds from './rounds.js';

interface Source {
  path: string;
}

function load(source: Source): number {
  return openSync(source.path, 'r'); // @leak
}

rounds(() => {
  load({ path: '/dev/null' }); // @caller
});
