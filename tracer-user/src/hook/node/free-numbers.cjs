// Finds the descriptors that native code has opened. The system always gives out the lowest free number, so they are
// among the numbers that were the lowest free ones before the call.
'use strict';

const { closeSync, openSync } = require('node:fs');
const descriptors = require('./descriptors.cjs');
const { ignoringErrors } = require('./wrap.cjs');

/** How many free numbers are watched during one call. */
const WATCHED_NUMBERS = 8;

/** Finds the numbers that the next descriptors will get, by opening some and closing them again. */
function lowestFreeNumbers() {
  /** @type {number[]} */
  const numbers = [];
  ignoringErrors(() => {
    while (numbers.length < WATCHED_NUMBERS) numbers.push(openSync('/dev/null', 'r'));
  });
  for (const fd of numbers) {
    closeSync(fd);
    // A note that a free number still has is on something that native code has closed.
    descriptors.closed(fd);
  }
  return numbers;
}

/**
 * Returns those of `freeBefore` that are no longer among the lowest free numbers. To find out, it holds the lowest free
 * numbers for a moment, so a file that another thread opens just then gets a higher number, which is not watched.
 * @param {number[]} freeBefore
 */
function takenSince(freeBefore) {
  const stillFree = lowestFreeNumbers();
  return freeBefore.filter((fd) => !stillFree.includes(fd));
}

/**
 * Notes those of the numbers that are open, and have no note. Returns whether there were any.
 * @param {import('./stacks.cjs').Origin | undefined} origin
 * @param {number[]} numbers
 * @param {{only: string, names?: string[], is_from_addon?: boolean}} details Another thread may have opened something
 *   meanwhile, so these say what the call itself can have opened.
 */
function noteOpen(origin, numbers, details) {
  // `isNoted` throws for a number that is free.
  const note = (/** @type {number} */ fd) => !descriptors.isNoted(fd) && descriptors.opened(origin, fd, details);
  return numbers.filter((fd) => ignoringErrors(() => note(fd))).length > 0;
}

module.exports = { lowestFreeNumbers, noteOpen, takenSince };
