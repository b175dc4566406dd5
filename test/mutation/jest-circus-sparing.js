// Stryker loads every related spec file for every mutant, and runs on after a test has killed it. This
// runner spares both. Stryker accepts it because its name contains "jest-circus".
const runCircus = require('jest-circus/runner').default;

/** For each spec file that this process has run, a result in which all its tests are skipped. */
const skippedResults = new Map();
let killedMutant;

function asSkipped(result) {
  const testResults = result.testResults.map((test) => ({ ...test, status: 'pending', failureMessages: [] }));
  return { ...result, testResults, numFailingTests: 0, numPassingTests: 0, failureMessage: null };
}

/** Skips the rest of a file once a test has failed. */
function bailOnFailure(environment) {
  const { handleTestEvent } = environment;
  let hasFailed = false;
  environment.handleTestEvent = (event, state) => {
    if (event.name === 'test_done' && event.test.errors.length > 0) hasFailed = true;
    if (event.name === 'test_start' && hasFailed) event.test.mode = 'skip';
    return handleTestEvent?.call(environment, event, state);
  };
}

module.exports = async (globalConfig, config, environment, runtime, path, ...rest) => {
  const mutant = process.env.__STRYKER_ACTIVE_MUTANT__;
  const covering = new RegExp(globalConfig.testNamePattern ?? '', 'i');
  const skipped = skippedResults.get(path);
  const isCovered = skipped?.testResults.some(({ fullName }) => covering.test(fullName));
  if (mutant && skipped && (mutant === killedMutant || !isCovered)) return { ...skipped };

  if (mutant) bailOnFailure(environment);
  const result = await runCircus(globalConfig, config, environment, runtime, path, ...rest);
  if (result.numFailingTests > 0) killedMutant = mutant;
  else if (!skipped && !result.testExecError) skippedResults.set(path, asSkipped(result));
  return result;
};
