import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { eventually } from './eventually.js';

/**
 * An unused loopback port. It lies below the range of outgoing connections, so that none of them
 * takes it while a server restarts.
 */
export function freePort(): Promise<number> {
  return eventually(async () => {
    const port = randomInt(10_000, 32_000);
    const probe = createServer().listen(port, '127.0.0.1');
    await once(probe, 'listening');
    await once(probe.close(), 'close');
    return port;
  });
}
