import { mkdtempSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { freePort } from '../free-port.js';
import { findProgram } from '../programs.js';
import type { DaemonSpec } from './daemon.js';
import { HOST, type Recipe, type ServerOptions } from './recipe.js';

const SLOT_RANGES = [
  [0, 5460],
  [5461, 10922],
  [10923, 16383],
];

async function call(port: number, command: string, ...args: (string | number)[]): Promise<unknown> {
  const client = new Redis({ host: HOST, port, retryStrategy: () => null, enableReadyCheck: false });
  client.on('error', () => {}); // The command rejects too.
  try {
    return await client.call(command, ...args);
  } finally {
    if (client.status !== 'end') client.disconnect();
  }
}

function node(program: string, directory: string, port: number, options: ServerOptions): DaemonSpec {
  const args = ['--bind', HOST, '--port', String(port), '--dir', mkdtempSync(join(directory, 'node-'))];
  // Without fsync the log still reaches the kernel before each reply, which is enough to outlive a kill.
  if (options.appendOnly) args.push('--appendonly', 'yes', '--appendfsync', 'no');
  return { command: findProgram(program)!, args, ping: () => call(port, 'DBSIZE') };
}

const standalone = (program: string): Recipe => ({
  isInstalled: () => Boolean(findProgram(program)),
  async prepare(directory, options) {
    const port = await freePort();
    return {
      url: `redis://${HOST}:${port}`,
      ports: [port],
      daemons: [node(program, directory, port, options)],
    };
  },
});

export const redis = standalone('redis-server');

export const valkey = standalone('valkey-server');

/** Three masters. The URL names the first. */
export const redisCluster: Recipe = {
  isInstalled: redis.isInstalled,
  async prepare(directory, options) {
    const ports = await Promise.all(SLOT_RANGES.map(freePort));
    const busPorts = await Promise.all(SLOT_RANGES.map(freePort));
    return {
      url: `redis://${HOST}:${ports[0]}`,
      ports,
      daemons: ports.map((port, index) => {
        const spec = node('redis-server', directory, port, options);
        spec.args.push('--cluster-enabled', 'yes', '--cluster-port', String(busPorts[index]));
        return spec;
      }),
      async setUp() {
        for (const [index, port] of ports.entries()) {
          await call(port, 'CLUSTER', 'ADDSLOTSRANGE', ...SLOT_RANGES[index]);
          await call(port, 'CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
          for (let other = 0; other < index; other++) {
            await call(port, 'CLUSTER', 'MEET', HOST, ports[other], busPorts[other]);
          }
        }
      },
      async ping() {
        for (const port of ports) {
          const info = String(await call(port, 'CLUSTER', 'INFO'));
          if (!info.includes('cluster_state:ok')) throw new Error(`The cluster has not formed:\n${info}`);
        }
      },
    };
  },
};
