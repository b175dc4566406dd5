import { performance } from 'node:perf_hooks';
import { isReply, type IsUnbroken, type Script, type ScriptClient } from '../client.js';
import type { Settings } from '../settings.js';

/** A node's answer is overdue after this share of the store timeout. */
const SILENCE_SHARE = 0.5;

/**
 * Wraps a client to notice when one node of a cluster stops answering. A node is lost when its answer is overdue and
 * other nodes have since answered two calls in sequence. By then this process has read everything that had arrived, so
 * its own stalls cannot mark a node as lost. Nor can a failure of the whole cluster, which the limiter handles.
 */
export class NodeWatch implements ScriptClient {
  readonly isCluster: boolean;
  /** For each node with an unanswered call, the time at which its answer becomes overdue. */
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

  /** Whether the node has stopped answering. Any answer from it, however late, clears this. */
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
      // After any other failure the node is overdue at once, unless it has answered another call since this one was
      // sent.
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
