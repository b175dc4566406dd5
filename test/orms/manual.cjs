const { readFileSync } = require('node:fs');
const { join } = require('node:path');

/** The code block of docs/storage.md that has this text, so that the tests run what the manual shows. */
exports.blockWith = (text) =>
  readFileSync(join(__dirname, '../../docs/storage.md'), 'utf8')
    .split(/^```\w*$/m)
    .find((part, index) => index % 2 === 1 && part.includes(text));
