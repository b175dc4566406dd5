import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import type { Step } from './node-process.js';

const forked: ChildProcess[] = [];

afterAll(() => forked.forEach((node) => node.kill('SIGKILL')));

/** Another node of the app. It is killed at the end of the file, if not before. */
export function forkNode(): ChildProcess {
  const execArgv = ['-r', require.resolve('../support/register.js')];
  const node = fork(require.resolve('./node-process.ts'), { execArgv });
  forked.push(node);
  return node;
}

export async function ask(node: ChildProcess, step: Step, ...args: unknown[]) {
  node.send([step, ...args]);
  const [{ value, error }] = await once(node, 'message');
  if (error) throw new Error(`A node failed to ${step}: ${error}`);
  return value;
}
