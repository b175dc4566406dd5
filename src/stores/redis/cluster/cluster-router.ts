import { performance } from 'node:perf_hooks';
import { CommandSkippedError } from '../../../core/errors.js';
import type { Charge, StoreResult } from '../../../core/store.js';
import { MAX_QUEUE_LENGTH } from '../../batcher.js';
import { overloadError } from '../../shedding.js';
import { BatchSender } from '../batch-sender.js';
import type { ScriptClient } from '../client.js';
import type { Job } from '../job.js';
import type { Settings } from '../settings.js';
import { hashTagOf } from '../slots.js';
import { ClientQueue } from './client-queue.js';
import { NodeWatch } from './node-watch.js';
import { type Part, SplitCommand } from './split-command.js';

const PING_INTERVAL_MS = 250;

/**
 * Sends commands to a cluster. A script call can touch only one slot, and each client's budgets have a slot
 * of their own, so each client has its own queue. A node that hangs therefore holds up only its own
 * clients, and once it counts as lost, their commands are skipped at once.
 */
export class ClusterRouter {
  private readonly nodes: NodeWatch;
  private readonly sender: BatchSender;
  private readonly queues = new Map<string, ClientQueue>();
  private readonly pending = new Map<SplitCommand, Promise<unknown>>();
  /** The number of `pending` commands for each scope, going by their first charge. */
  private readonly pendingByScope = new Map<string, number>();
  /** For each lost node, the earliest time of the next ping that checks whether it is back. */
  private readonly nextPingMs = new Map<string, number>();

  constructor(
    client: ScriptClient,
    private readonly settings: Settings,
  ) {
    this.nodes = new NodeWatch(client, settings, (node) => this.giveUpOn(node));
    this.sender = new BatchSender(this.nodes, settings);
  }

  /** Loads the script into one node, and learns its time. */
  prepare(): Promise<void> {
    return this.sender.ping('');
  }

  async submit(job: Job): Promise<StoreResult> {
    const [{ scope }] = job.charges;
    const parts = this.split(job.charges);
    this.checkRoom(scope, parts);

    const command = new SplitCommand(job, parts);
    const result = command.apply();
    this.pending.set(command, result);
    this.count(scope, parts, 1);
    try {
      return await result;
    } finally {
      command.endTurns();
      this.pending.delete(command);
      this.count(scope, parts, -1);
    }
  }

  /** Resolves when every command submitted so far is settled. */
  async drain(): Promise<void> {
    await Promise.allSettled(this.pending.values());
  }

  /**
   * Groups charges by client, and so by slot. The lowest maximum comes first, because it is the likeliest to refuse.
   */
  private split(given: readonly Charge[]): Part[] {
    const charges = [...given].sort((a, b) => a.limit - b.limit);
    const hashTags = charges.map(hashTagOf);
    return [...new Set(hashTags)].map((hashTag) => ({
      queue: this.queues.get(hashTag) ?? this.createQueue(hashTag),
      charges: charges.filter((_, index) => hashTags[index] === hashTag),
    }));
  }

  private createQueue(hashTag: string): ClientQueue {
    const node = this.nodes.nodeOf(hashTag);
    if (!this.nodes.isLost(node)) return new ClientQueue(hashTag, node, this.sender.queue(hashTag));
    void this.ping(node, hashTag);
    throw new CommandSkippedError('locked', `node ${node} of the Redis cluster does not answer`);
  }

  /**
   * Throws an overload error if too many commands are pending, which bounds memory. The more that one limit or client
   * has pending, the sooner it is refused, so that a flood leaves room for others.
   */
  private checkRoom(scope: string, parts: readonly Part[]): void {
    const held = (this.pendingByScope.get(scope) ?? 0) + Math.max(...parts.map(({ queue }) => queue.length));
    if (held >= 2 * MAX_QUEUE_LENGTH - this.pending.size) throw overloadError();
  }

  private count(scope: string, parts: readonly Part[], change: 1 | -1): void {
    const count = (this.pendingByScope.get(scope) ?? 0) + change;
    if (count > 0) this.pendingByScope.set(scope, count);
    else this.pendingByScope.delete(scope);
    for (const { queue } of parts) {
      queue.length += change;
      if (change > 0) this.queues.set(queue.hashTag, queue);
      else if (queue.length === 0 && this.queues.get(queue.hashTag) === queue)
        this.queues.delete(queue.hashTag);
    }
  }

  /**
   * Warns of a lost node, drops its queues, and ends the turns of its commands. Calls to it may never return, so later
   * commands must not wait behind them, even after a failover.
   */
  private giveUpOn(node: string): void {
    this.settings.context.warn(
      `Node ${node} of the Redis cluster does not answer. Checks on its budgets follow onStoreError until it does.`,
    );
    for (const queue of this.queues.values()) if (queue.node === node) this.queues.delete(queue.hashTag);
    for (const command of this.pending.keys()) {
      if (command.parts.some(({ queue }) => queue.node === node)) command.endTurns();
    }
  }

  /**
   * Pings a lost node, at most once per `PING_INTERVAL_MS`. An answer shows that it is back, and a failure makes the
   * client look for the slot's new node.
   */
  private async ping(node: string, hashTag: string): Promise<void> {
    if (performance.now() < (this.nextPingMs.get(node) ?? 0)) return;
    this.nextPingMs.set(node, Infinity);
    await this.sender.ping(hashTag).catch(() => undefined);
    this.nextPingMs.set(node, performance.now() + PING_INTERVAL_MS);
  }
}
