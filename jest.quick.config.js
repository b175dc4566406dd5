// For `npm test`. The variable is set here and not in the script, because Windows' cmd has no `NAME=value command`.
process.env.TEST_QUICK = '1';

module.exports = { ...require('./jest.config.js'), maxWorkers: 2 };
