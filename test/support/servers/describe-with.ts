import { describeNeeding } from '../left-out.js';
import {
  isInstalled,
  isUrlOnly,
  nameOf,
  serverFromEnvironment,
  type ServerKind,
  startServer,
  type TestServer,
} from './start.js';

const START_TIMEOUT_MS = 180_000;

/**
 * A describe block with a throwaway server of its own, whose data outlives `kill()`. A suite that
 * keeps to its own tables and keys sets `acceptsUrl`, and then prefers a server from the environment.
 */
export function describeWith(
  kind: ServerKind,
  title: string,
  body: (server: () => TestServer) => void,
  { acceptsUrl = isUrlOnly(kind) } = {},
): void {
  const name = nameOf(kind);
  const given = acceptsUrl ? serverFromEnvironment(kind) : undefined;
  if (!given && isUrlOnly(kind)) return;
  const isThere = () => Boolean(given) || isInstalled(kind);
  describeNeeding(name, isThere, title, () => {
    let server: TestServer | undefined;
    beforeAll(async () => {
      server = given ?? (await startServer(kind, { appendOnly: true }));
    }, START_TIMEOUT_MS);
    body(() => {
      if (!server) throw new Error(`${name} is not running: call server() inside a hook or a test.`);
      return server;
    });
    // Hooks run in the order given, so the body's own afterAll still has its server.
    afterAll(() => server?.stop());
  });
}
