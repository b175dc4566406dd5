/** Ends a run by saying what it could not test. See `describeNeeding`. */
module.exports = class LeftOutReporter {
  onRunComplete(_contexts, { testResults: files }) {
    const titles = files.flatMap((file) => file.testResults.map((test) => test.title));
    const missing = new Set(titles.flatMap((title) => /^LEFT OUT: (.+)/.exec(title)?.[1] ?? []));
    const lines = [];
    if (missing.size > 0) {
      lines.push(`Left out, because missing: ${[...missing].sort().join(', ')}.`);
      lines.push('Nothing was tested on these. The script .ci/run shows how to install them.');
    }
    if (process.env.TEST_QUICK) {
      lines.push(
        'Skipped: long runs, and what needs a server or another program. `npm run test:all` adds them.',
      );
    } else if (files.some((file) => /contract.stores\.spec\.ts$/.test(file.testFilePath))) {
      for (const [engine, variable] of [
        ['SQL Server', 'TEST_MSSQL_URL'],
        ['Oracle', 'TEST_ORACLE_URL'],
      ]) {
        if (!process.env[variable]) lines.push(`Left out, because ${variable} is not set: ${engine}.`);
      }
    }
    if (lines.length > 0) process.stderr.write(`\n${lines.join('\n')}\n`);
  }
};
