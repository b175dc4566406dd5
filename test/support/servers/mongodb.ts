import { mkdirSync } from 'node:fs';
import os from 'node:os';
import { join } from 'node:path';
import { eventually } from '../eventually.js';
import { freePort } from '../free-port.js';
import { findOldest, findProgram } from '../programs.js';
import { HOST, type NamedRecipe } from './recipe.js';

/** The driver would load `os` with an `import()`, which jest does not run, and the server would refuse it. */
export const UNDER_JEST = { runtimeAdapters: { os } };

const isInstalled = () => Boolean(findProgram('mongod'));

/** Runs a command on one server, whatever its part in a replica set. */
export async function adminCommand(port: number, command: object) {
  const { MongoClient } = await import('mongodb');
  const client = new MongoClient(`mongodb://${HOST}:${port}`, {
    ...UNDER_JEST,
    directConnection: true,
    serverSelectionTimeoutMS: 1000,
  });
  return client
    .db('admin')
    .command(command)
    .finally(() => client.close());
}

async function member(directory: string, settings: string[] = []) {
  const port = await freePort();
  const data = join(directory, String(port));
  mkdirSync(data);
  const own = ['--dbpath', data, '--bind_ip', HOST, '--port', String(port), '--nounixsocket'];
  const args = [...own, '--wiredTigerCacheSizeGB', '0.25', '--quiet', ...settings];
  const ping = () => adminCommand(port, { ping: 1 });
  return { port, daemon: { command: findProgram('mongod')!, args, ping } };
}

export const mongodb: NamedRecipe = {
  name: 'mongodb',
  isInstalled,
  async prepare(directory, { appendOnly }) {
    const { port, daemon } = await member(directory);
    const url = `mongodb://${HOST}:${port}/test${appendOnly ? '?journal=true' : ''}`;
    return { url, ports: [port], daemons: [daemon] };
  },
};

export const oldestMongodb: NamedRecipe = {
  name: 'oldestMongodb',
  isInstalled: () => Boolean(findOldest('mongodb', 'mongod')),
  async prepare(directory, options) {
    const plan = await mongodb.prepare(directory, options);
    plan.daemons[0].command = findOldest('mongodb', 'mongod')!;
    return plan;
  },
};

/** A router before one server, which is both the config server and the only shard. */
export const mongos: NamedRecipe = {
  name: 'mongos',
  isInstalled: () => isInstalled() && Boolean(findProgram('mongos')),
  async prepare(directory) {
    const shard = await member(directory, ['--configsvr', '--replSet', 'config', '--oplogSize', '64']);
    const [port, host] = [await freePort(), `${HOST}:${shard.port}`];
    const config = { _id: 'config', configsvr: true, members: [{ _id: 0, host }] };
    const args = [
      '--configdb',
      `config/${host}`,
      '--bind_ip',
      HOST,
      '--port',
      String(port),
      '--nounixsocket',
    ];
    return {
      url: `mongodb://${HOST}:${port}/test`,
      ports: [port],
      daemons: [
        // The router does not start until the set has been initiated.
        { ...shard.daemon, ping: () => adminCommand(shard.port, { replSetInitiate: config }) },
        { command: findProgram('mongos')!, args, ping: () => adminCommand(port, { ping: 1 }) },
      ],
      setUp: () => eventually(() => adminCommand(port, { transitionFromDedicatedConfigServer: 1 })),
    };
  },
};

/** Two members, either of which can be the primary. They obey `configureFailPoint`. */
export const mongodbReplicaSet: NamedRecipe = {
  name: 'mongodbReplicaSet',
  isInstalled,
  async prepare(directory) {
    const settings = ['--replSet', 'test', '--oplogSize', '64', '--setParameter', 'enableTestCommands=1'];
    const members = [await member(directory, settings), await member(directory, settings)];
    const ports = members.map(({ port }) => port);
    const hosts = ports.map((port) => `${HOST}:${port}`);
    const config = {
      _id: 'test',
      members: hosts.map((host, _id) => ({ _id, host })),
      // By default nobody would be elected for ten seconds.
      settings: { heartbeatIntervalMillis: 200, electionTimeoutMillis: 3000 },
    };
    return {
      url: `mongodb://${hosts}/test?replicaSet=test`,
      ports,
      daemons: members.map(({ daemon }) => daemon),
      setUp: () => adminCommand(ports[0], { replSetInitiate: config }),
      async ping() {
        const { members } = await adminCommand(ports[0], { replSetGetStatus: 1 });
        const states = members.map(({ stateStr }) => stateStr).sort();
        if (states.join() !== 'PRIMARY,SECONDARY') throw new Error(`The members are ${states}.`);
      },
    };
  },
};
