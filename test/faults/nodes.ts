import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import type { LimiterStep } from './limiter-process.js';
import type { Step } from './node-process.js';

const forked: ChildProcess[] = [];

afterAll(() => forked.forEach((node) => node.kill('SIGKILL')));

function forkFile(file: string, flags: string[] = []): ChildProcess {
  const execArgv = [...flags, '-r', require.resolve('../support/register.js')];
  const node = fork(require.resolve(file), { execArgv });
  forked.push(node);
  return node;
}

/** Another node of the app. It is killed at the end of the file, if not before. */
export const forkNode = (): ChildProcess => forkFile('./node-process.ts');

/** As `forkNode`, for a limiter without Nest. `flags` are Node's. */
export const forkLimiter = (...flags: string[]): ChildProcess => forkFile('./limiter-process.ts', flags);

export async function ask(node: ChildProcess, step: Step | LimiterStep, ...args: unknown[]) {
  node.send([step, ...args]);
  const [{ value, error }] = await once(node, 'message');
  if (error) throw new Error(`A node failed to ${step}: ${error}`);
  return value;
}
