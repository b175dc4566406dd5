import { performance } from 'node:perf_hooks';
import { isReply, type IsUnbroken, type Script, type ScriptClient } from '../client.js';
import type { Settings } from '../settings.js';

/** How long a node may be silent, as a share of the timeout, while others answer. */
const SILENCE_SHARE = 0.5;

/**
 * A client that notices when one node of a cluster stops answering. It needs no timer: a node is lost when
 * its answer is overdue, and the others have since answered twice, one call after the other. By then this
 * process has read all that had arrived, so a stall of its own loses no node. Neither does a cluster that is
 * down as a whole, which is the limiter's to handle.
 */
export class NodeWatch implements ScriptClient {
  readonly isCluster: boolean;
  /** For each node that owes an answer, when that becomes overdue. */
  private readonly dueMs = new Map<string, number>();
  private readonly lost = new Set<string>();
  private lastAnswerMs = 0;

  constructor(
    private readonly client: ScriptClient,
    private readonly settings: Settings,
    private readonly onLost: (node: string) => void,
  ) {
    this.isCluster = client.isCluster;
  }

  nodeOf(key: string): string {
    return this.client.nodeOf(key);
  }

  watchConnection(key: string): IsUnbroken | undefined {
    return this.client.watchConnection(key);
  }

  /** Any answer from the node, however late, ends this. */
  isLost(node: string): boolean {
    return this.lost.has(node);
  }

  async run(script: Script, keys: string[], argument: string): Promise<unknown> {
    const node = this.nodeOf(keys[0]);
    const previousAnswerMs = this.lastAnswerMs;
    if (node && !this.dueMs.has(node))
      this.dueMs.set(node, performance.now() + this.settings.context.timeoutMs * SILENCE_SHARE);
    try {
      const reply = await this.client.run(script, keys, argument);
      this.recordAnswer(node, previousAnswerMs);
      return reply;
    } catch (error) {
      if (isReply(error, 'TRYAGAIN')) this.recordAnswer(node, previousAnswerMs);
      // A node that failed a call, and has answered none since it was sent, is overdue at once.
      else if (this.dueMs.has(node)) this.dueMs.set(node, previousAnswerMs);
      throw error;
    }
  }

  private recordAnswer(node: string, previousAnswerMs: number): void {
    this.lastAnswerMs = performance.now();
    this.dueMs.delete(node);
    this.lost.delete(node);
    for (const [other, dueMs] of this.dueMs) {
      if (previousAnswerMs <= dueMs || this.lost.has(other)) continue;
      this.lost.add(other);
      this.onLost(other);
    }
  }
}
