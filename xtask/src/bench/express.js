// An Express server with a route for each way of answering that the hook treats differently. It prints its port.
const fs = require('node:fs');
// @ts-expect-error Express has no types of its own.
const express = require('express');

/** @type {Record<string, (response: any) => void>} */
const routes = {
  '/json': (response) => response.json({ status: 'ok' }),
  '/read': (response) => fs.readFile(__filename, (_, data) => response.end(data)),
  '/send': (response) => response.sendFile(__filename),
};

const application = express();
for (const [path, answer] of Object.entries(routes)) {
  application.get(path, (/** @type {unknown} */ _, /** @type {unknown} */ response) => answer(response));
}
const server = application.listen(0, '127.0.0.1', () => console.log(server.address().port));
