import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect } from 'amqplib';
import { freePort } from '../free-port.js';
import { HOST, type NamedRecipe } from './recipe.js';

/** The program on Debian's PATH switches to the system's user and folders. This is the one behind it. */
const SERVER = '/usr/lib/rabbitmq/bin/rabbitmq-server';

export const rabbitmq: NamedRecipe = {
  name: 'rabbitmq',
  isInstalled: () => existsSync(SERVER),
  async prepare(directory) {
    const [port, nodePort, mapperPort] = [await freePort(), await freePort(), await freePort()];
    const url = `amqp://${HOST}:${port}`;
    writeFileSync(join(directory, 'rabbitmq.conf'), `listeners.tcp.1 = ${HOST}:${port}\n`);
    const env = {
      PATH: process.env.PATH,
      HOME: directory,
      ERL_EPMD_ADDRESS: HOST,
      ERL_EPMD_PORT: String(mapperPort),
      RABBITMQ_NODENAME: 'test@localhost',
      RABBITMQ_DIST_PORT: String(nodePort),
      RABBITMQ_CONFIG_FILE: join(directory, 'rabbitmq.conf'),
      RABBITMQ_ENABLED_PLUGINS_FILE: join(directory, 'plugins'),
      RABBITMQ_MNESIA_BASE: directory,
      RABBITMQ_LOG_BASE: directory,
      RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS: '+S 1 +sbwt none -kernel inet_dist_use_interface {127,0,0,1}',
      // With this, the script becomes the server, and does not leave it behind when it is killed.
      RUNNING_UNDER_SYSTEMD: 'true',
    };
    const options = { env, cwd: directory };
    const ping = async () => (await connect(url)).close();
    // Erlang would start its port mapper as a daemon that outlives the test.
    const mapper = { command: 'epmd', args: [], options, ping: async () => {} };
    return { url, ports: [port], daemons: [mapper, { command: SERVER, args: [], options, ping }] };
  },
};
