import { findProgram } from './programs.js';

/**
 * Stands in for a describe block that needs something which is not installed. The reporter lists it
 * at the end of the run, and it fails under `.ci/run`, which sets TEST_REQUIRE_ALL.
 */
export function leaveOut(missing: string, title: string): void {
  describe(title, () => {
    it(`LEFT OUT: ${missing}`, () => {
      if (process.env.TEST_REQUIRE_ALL)
        throw new Error(`${missing} is not installed, and this run needs it.`);
    });
  });
}

/** A describe block that needs a program, such as `nginx` or `chromium`. `body` gets its path. */
export function describeIfInstalled(program: string, title: string, body: (path: string) => void): void {
  const path = findProgram(program);
  if (path) describe(title, () => body(path));
  else leaveOut(program, title);
}
