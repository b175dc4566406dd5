// For `npm test`. The variable is set here and not in the script, because Windows' cmd has no `NAME=value command`.
const { readFileSync } = require('node:fs');

process.env.TEST_QUICK = '1';

/** These need no server, but have long runs of random or very many calls. `npm run test:all` includes them. */
const longSpecs = readFileSync(`${__dirname}/test/long-specs.txt`, 'utf8').trim().split(/\s+/);

module.exports = { ...require('./jest.config.js'), maxWorkers: 2, testPathIgnorePatterns: longSpecs };
