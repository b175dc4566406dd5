import { performance } from 'node:perf_hooks';
import { isReply, type Script, type ScriptClient } from '../client.js';
import type { Settings } from '../settings.js';

/** How long a node may be silent, as a share of the timeout, while others answer. */
const SILENCE_SHARE = 0.5;

/**
 * A client that notices when one node of a cluster stops answering. It needs no timer: the proof is that
 * another node has answered a call which was sent well after. So a stalled process loses no node, and
 * neither does a cluster that is down as a whole, which is the limiter's to handle.
 */
export class NodeWatch implements ScriptClient {
  readonly isCluster: boolean;
  /** The nodes that owe an answer. Each is lost once a call sent after this moment is answered. */
  private readonly dueMs = new Map<string, number>();
  private readonly lost = new Set<string>();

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

  /** Any answer from the node, however late, ends this. */
  isLost(node: string): boolean {
    return this.lost.has(node);
  }

  async run(script: Script, keys: string[], argument: string): Promise<unknown> {
    const node = this.nodeOf(keys[0]);
    const sentAtMs = performance.now();
    if (!this.dueMs.has(node))
      this.dueMs.set(node, sentAtMs + this.settings.context.timeoutMs * SILENCE_SHARE);
    try {
      const reply = await this.client.run(script, keys, argument);
      this.answered(node, sentAtMs);
      return reply;
    } catch (error) {
      if (isReply(error, 'TRYAGAIN')) this.answered(node, sentAtMs);
      // A node that failed a call, and has answered none since, gets no more time.
      else if (this.dueMs.has(node)) this.dueMs.set(node, sentAtMs);
      throw error;
    }
  }

  private answered(node: string, sentAtMs: number): void {
    this.dueMs.delete(node);
    this.lost.delete(node);
    for (const [other, dueMs] of this.dueMs) {
      if (sentAtMs <= dueMs || this.lost.has(other)) continue;
      this.lost.add(other);
      this.onLost(other);
    }
  }
}
