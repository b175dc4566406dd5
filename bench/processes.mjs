// Every contestant has a process of its own, so that none inherits another's heap or compiled code.
import { fork } from 'node:child_process';
import { once } from 'node:events';

const children = new Set();
const stop = (child) => child.kill('SIGKILL') && once(child, 'exit');

/** Runs a module of `subjects/` in a new process. `call` runs one of its methods, one at a time. */
export async function startWorker(subject, options) {
  const child = fork(new URL('worker.mjs', import.meta.url), { execArgv: ['--expose-gc'] });
  children.add(child);
  let pending;
  child.on('message', ({ value, error }) =>
    error ? pending.reject(new Error(error)) : pending.resolve(value),
  );
  child.on('exit', (code) => {
    children.delete(child);
    pending.reject(new Error(`The process for ${JSON.stringify(options)} exited with ${code}.`));
  });
  const call = (method, ...parameters) =>
    new Promise((resolve, reject) => {
      pending = { resolve, reject };
      child.send({ method, parameters }, (error) => error && reject(error));
    });

  await call('open', subject, options);
  return { call, stop: () => stop(child) };
}

export async function stopWorkers() {
  await Promise.all([...children].map(stop));
}
