import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { eventually } from '../eventually.js';

/** librdkafka's mock broker, which `kcat` serves on loopback for as long as its input is open. */
export async function startMockKafka(kcat: string) {
  const args = ['-P', '-t', 'any', '-b', '127.0.0.1:1', '-X', 'test.mock.num.brokers=1', '-d', 'mock'];
  const child = spawn(kcat, args, { stdio: ['pipe', 'ignore', 'pipe'] });
  const exit = once(child, 'exit');
  let log = '';
  child.stderr.on('data', (chunk) => log.length < 10_000 && (log += chunk));
  const broker = await eventually(() => /127\.0\.0\.1:\d{4,}/.exec(log)![0]);
  return { broker, stop: () => (child.kill('SIGKILL'), exit) };
}
