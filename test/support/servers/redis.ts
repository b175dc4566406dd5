import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { eventually } from '../eventually.js';
import { freePort } from '../free-port.js';
import { findOldest, findProgram } from '../programs.js';
import type { DaemonSpec } from './daemon.js';
import { HOST, type NamedRecipe, type Recipe, type ServerOptions } from './recipe.js';

const SLOT_COUNT = 16_384;

/** One command on a connection of its own. */
export async function call(port: number, command: string, ...args: (string | number)[]): Promise<unknown> {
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
  args.push('--repl-diskless-sync-delay', '0');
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

export const oldestRedis: NamedRecipe = {
  name: 'oldestRedis',
  isInstalled: () => Boolean(findOldest('redis', 'redis-server')),
  async prepare(directory, options) {
    const plan = await redis.prepare(directory, options);
    plan.daemons[0].command = findOldest('redis', 'redis-server')!;
    return plan;
  },
};

async function expectReply(port: number, command: string, expected: string): Promise<void> {
  const [name, ...args] = command.split(' ');
  const reply = JSON.stringify(await call(port, name, ...args));
  if (!reply.includes(expected)) throw new Error(`${command} on port ${port} lacks ${expected}: ${reply}`);
}

/** Masters with equal shares of the slots, then maybe a replica of the first. The URL names the first. */
function cluster(masters: number, { hasReplica = false, settings = [] as string[] } = {}): Recipe {
  const slotsBefore = (index: number) => Math.round((index * SLOT_COUNT) / masters);
  const freePorts = () => Promise.all(Array.from({ length: masters + Number(hasReplica) }, freePort));
  return {
    isInstalled: redis.isInstalled,
    async prepare(directory, options) {
      const [ports, busPorts] = [await freePorts(), await freePorts()];
      return {
        url: `redis://${HOST}:${ports[0]}`,
        ports,
        daemons: ports.map((port, index) => {
          const spec = node('redis-server', directory, port, options);
          spec.args.push('--cluster-enabled', 'yes', '--cluster-port', String(busPorts[index]), ...settings);
          // A node that meets no other does not learn its own address.
          spec.args.push('--cluster-announce-ip', HOST);
          return spec;
        }),
        async setUp() {
          for (const [index, port] of ports.entries()) {
            if (index < masters)
              await call(port, 'CLUSTER', 'ADDSLOTSRANGE', slotsBefore(index), slotsBefore(index + 1) - 1);
            await call(port, 'CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
            for (let other = 0; other < index; other++) {
              await call(port, 'CLUSTER', 'MEET', HOST, ports[other], busPorts[other]);
            }
          }
          if (!hasReplica) return;
          const masterId = String(await call(ports[0], 'CLUSTER', 'MYID'));
          await eventually(() => call(ports[masters], 'CLUSTER', 'REPLICATE', masterId));
          await eventually(() => expectReply(ports[masters], 'INFO replication', 'master_link_status:up'));
        },
        async ping() {
          // Without full coverage, a node is "ok" before it has heard of every slot.
          for (const line of ['cluster_state:ok', `cluster_slots_assigned:${SLOT_COUNT}`])
            for (const port of ports) await expectReply(port, 'CLUSTER INFO', line);
        },
      };
    },
  };
}

export const redisCluster = cluster(3);

/** It fails over only when told to, and serves its other slots while one master is down. */
export const redisClusterWithReplica: NamedRecipe = {
  name: 'redisClusterWithReplica',
  ...cluster(3, {
    hasReplica: true,
    settings: ['--cluster-replica-no-failover', 'yes', '--cluster-require-full-coverage', 'no'],
  }),
};

/** One address that has every slot and refuses calls across them, as ElastiCache Serverless does. */
export const redisClusteredEndpoint: NamedRecipe = { name: 'redisClusteredEndpoint', ...cluster(1) };

export const SENTINEL_GROUP = 'limits';

/** A master, its replica and a sentinel, in that order. The URL names the sentinel. */
export const redisSentinel: NamedRecipe = {
  name: 'redisSentinel',
  isInstalled: redis.isInstalled,
  async prepare(directory, options) {
    const ports = [await freePort(), await freePort(), await freePort()];
    const [master, replica, sentinel] = ports.map((port) => node('redis-server', directory, port, options));
    replica.args.push('--replicaof', HOST, String(ports[0]));
    // A sentinel learns of replicas as it starts, and then only every ten seconds.
    replica.ping = () => expectReply(ports[1], 'INFO replication', 'master_link_status:up');

    const file = join(directory, 'sentinel.conf');
    const watch = [
      `monitor ${SENTINEL_GROUP} ${HOST} ${ports[0]} 1`,
      `down-after-milliseconds ${SENTINEL_GROUP} 2000`,
    ];
    writeFileSync(file, watch.map((line) => `sentinel ${line}\n`).join(''));
    sentinel.args = [file, '--sentinel', '--bind', HOST, '--port', String(ports[2])];
    sentinel.ping = () =>
      expectReply(ports[2], `SENTINEL REPLICAS ${SENTINEL_GROUP}`, '"master-link-status","ok"');
    return { url: `redis://${HOST}:${ports[2]}`, ports, daemons: [master, replica, sentinel] };
  },
};
