// Leaks from its first line until the limit makes it crash.
const fs = require('node:fs');

for (;;) fs.openSync('/dev/null'); // @leak
