import { type ChildProcess, spawn, type SpawnOptions, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import type { Socket } from 'node:net';
import { eventually } from '../eventually.js';

export interface DaemonSpec {
  command: string;
  args: string[];
  options?: SpawnOptions;
  /** Rejects until the daemon serves clients. */
  ping(): Promise<unknown>;
  /** The quickest signal that leaves nothing behind. Default: SIGKILL. */
  stopSignal?: NodeJS.Signals;
}

/** Runs a shell script once this process has ended, however it ends. Kill the result to call that off. */
export function afterExit(script: string, argument: string): ChildProcess {
  const watchdog = spawn('sh', ['-c', `read _; ${script}`, 'sh', argument], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  watchdog.unref();
  (watchdog.stdin as Socket).unref();
  return watchdog;
}

const output = (command: string, args: string[]) =>
  spawnSync(command, args, { encoding: 'utf8' }).stdout.split(/\s+/).filter(Boolean);

/** A server process and its children: PostgreSQL has one for each connection, outside its process group. */
export class Daemon {
  private child: ChildProcess | undefined;

  constructor(private readonly spec: DaemonSpec) {}

  async start(): Promise<void> {
    const { command, args, options, ping } = this.spec;
    const child = spawn(command, args, { ...options, stdio: ['ignore', 'pipe', 'pipe'] });
    await once(child, 'spawn');
    this.child = child;
    const watchdog = afterExit('kill -STOP $1; kill -KILL $(pgrep -P $1) $1', String(child.pid));
    child.once('exit', () => {
      this.child = undefined;
      watchdog.kill();
    });

    let log = '';
    for (const stream of [child.stdout, child.stderr]) {
      stream?.on('data', (chunk) => (log = (log + chunk).slice(-4000)));
    }
    try {
      await eventually(() => this.child && ping(), 50_000);
      if (!this.child) throw new Error('It exited.');
    } catch (cause) {
      throw new Error(`${command} did not start:\n${log}`, { cause });
    }
  }

  freeze(): void {
    this.signalAll('SIGSTOP');
  }

  thaw(): void {
    this.signalAll('SIGCONT');
  }

  async kill(): Promise<void> {
    if (!this.child) return;
    const exited = once(this.child, 'exit');
    const pids = this.signalAll('SIGKILL');
    await exited;
    // PostgreSQL will not start again while an old child still holds its shared memory.
    await eventually(() => {
      const states = output('ps', ['-o', 'stat=', '-p', pids.join()]);
      if (states.some((state) => !state.startsWith('Z'))) throw new Error(`Still running: ${pids}`);
    });
  }

  async restart(): Promise<void> {
    await this.kill();
    await this.start();
  }

  async stop(): Promise<void> {
    if (!this.child) return;
    const exited = once(this.child, 'exit');
    this.thaw();
    this.child.kill(this.spec.stopSignal ?? 'SIGKILL');
    await exited;
  }

  private signalAll(signal: NodeJS.Signals): number[] {
    const parent = this.child?.pid;
    if (!parent) return [];
    // A stopped parent starts no new child and reaps no old one, so the list stays true.
    process.kill(parent, 'SIGSTOP');
    const pids = [...output('pgrep', ['-P', String(parent)]).map(Number), parent];
    for (const pid of pids) process.kill(pid, signal);
    return pids;
  }
}
