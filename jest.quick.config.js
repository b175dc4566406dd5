// For `npm test`. The variable is set here and not in the script, because Windows' cmd has no `NAME=value command`.
process.env.TEST_QUICK = '1';
// Jest's workers inherit this. A larger young heap spares them most garbage collections.
process.env.NODE_OPTIONS = `--max-semi-space-size=64 ${process.env.NODE_OPTIONS ?? ''}`;

module.exports = { ...require('./jest.config.js'), maxWorkers: 2 };
