// Takes the hook's own frames out of the errors that pass through it.
'use strict';

const { captureStackTrace } = Error;

/** @param {string} line */
const isOwnFrame = (line) => line.includes(`${__filename}:`);

/**
 * Gives an error the stack trace that it would have had without the hook.
 * @param {any} error
 * @param {Function} [wrapper] The hook's outermost function, if that is still on the stack. V8 keeps only so many
 *   frames, and the hook's have displaced some of the callers of this function, which are then put back.
 */
function removeOwnFrames(error, wrapper) {
  const lines = typeof error?.stack === 'string' ? error.stack.split('\n') : [];
  const kept = lines.filter((/** @type {string} */ line) => !isOwnFrame(line));
  if (kept.length === lines.length) return;
  if (wrapper) {
    const outside = { stack: '' };
    captureStackTrace(outside, wrapper);
    const callers = outside.stack.split('\n').slice(1);
    const shown = lines.slice(lines.findIndex(isOwnFrame)).filter((/** @type {string} */ line) => !isOwnFrame(line));
    const first = shown.length > 0 ? callers.indexOf(shown[0]) : 0;
    // The two lists do not meet if the error was made elsewhere, and has merely been thrown here.
    if (first >= 0) kept.push(...callers.filter((line) => !isOwnFrame(line)).slice(first + shown.length));
  }
  error.stack = kept.slice(0, lines.length).join('\n');
}

module.exports = { removeOwnFrames };
