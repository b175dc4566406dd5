import { leaveOut } from '../left-out.js';
import {
  isInstalled,
  isUrlOnly,
  serverFromEnvironment,
  type ServerName,
  startServer,
  type TestServer,
} from './start.js';

const START_TIMEOUT_MS = 180_000;

/**
 * A describe block with a throwaway server of its own, whose data outlives `kill()`. A suite that
 * keeps to its own tables and keys sets `acceptsUrl`, and then prefers a server from the environment.
 */
export function describeWith(
  name: ServerName,
  title: string,
  body: (server: () => TestServer) => void,
  { acceptsUrl = isUrlOnly(name) } = {},
): void {
  const given = acceptsUrl ? serverFromEnvironment(name) : undefined;
  if (!given && !isInstalled(name)) {
    if (!isUrlOnly(name)) leaveOut(name, title);
    return;
  }
  describe(title, () => {
    let server: TestServer | undefined;
    beforeAll(async () => {
      server = given ?? (await startServer(name, { appendOnly: true }));
    }, START_TIMEOUT_MS);
    body(() => {
      if (!server) throw new Error(`${name} is not running: call server() inside a hook or a test.`);
      return server;
    });
    // Hooks run in the order given, so the body's own afterAll still has its server.
    afterAll(() => server?.stop());
  });
}
