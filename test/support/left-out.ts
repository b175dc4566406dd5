import { findProgram } from './programs.js';

/** `.ci/run` picks the tests that `npm test` skipped by this mark. */
const marked = (title: string, need: string) => `${title} [needs ${need}]`;

/**
 * Stands in for a describe block that needs something which is not installed. The reporter lists it
 * at the end of the run, and it fails under `.ci/run`, which sets TEST_REQUIRE_ALL.
 */
function leaveOut(missing: string, title: string): void {
  it(`LEFT OUT: ${missing}`, () => {
    if (process.env.TEST_REQUIRE_ALL) throw new Error(`${missing} is missing, and "${title}" needs it.`);
  });
}

/**
 * A describe block that needs more than `npm install` gives. `npm test` skips it. Any other run has
 * it if `find` returns something, which `body` then gets.
 */
export function describeNeeding<T>(
  need: string,
  find: () => T,
  title: string,
  body: (found: NonNullable<T>) => void,
): void {
  describe(marked(title, need), () => {
    if (process.env.TEST_QUICK) return it.skip('runs in `npm run test:all`', () => {});
    const found = find();
    if (found) body(found);
    else leaveOut(need, title);
  });
}

/** A describe block that needs a program, such as `nginx` or `chromium`. `body` gets its path. */
export function describeIfInstalled(program: string, title: string, body: (path: string) => void): void {
  describeNeeding(program, () => findProgram(program), title, body);
}
