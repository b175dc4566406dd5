import { Inject, Injectable } from '@nestjs/common';
import { budgetDigest, clientDigest } from '../../../core/digest.js';
import { ownCopy } from '../../../core/own-copy.js';
import { budgetKey, type LimitCharge } from '../../../limiter/charges/charge.js';
import { labelOf } from '../../../limiter/clients/client.js';
import { labelUnder } from '../../../limiter/clients/labels.js';
import type { Decision } from '../../../limiter/charges/decision.js';
import { DASHBOARD_POLICY } from '../../dashboard-policy.js';
import { kindOf, shortDigestOf } from '../labels.js';
import { LimiterPort } from '../limiter-port.js';
import { groupBy } from './add-up.js';
import type { BlockFigures, KeyDigests } from './figures.js';
import { describeManualLimit } from './manual-limits.js';

const MAX_BLOCKS = 200;

interface Block {
  readonly charge: LimitCharge;
  readonly isByHand: boolean;
  /** The client's readable key, if the policy has `showKeys`. */
  readonly shown: string | undefined;
  endsAtMs: number;
  /** The client's address or fingerprint. `labelOfBlock` computes it on first use, because that takes a hash. */
  label?: string;
}

/**
 * Remembers the budgets that are probably blocked, going by the refusals and manual blocks in this process. A store
 * cannot list its blocks, and a refusal does not say whether a block caused it. So `ActiveBlocks` confirms each with
 * the store before showing it.
 */
@Injectable()
export class BlockRecorder {
  private readonly blocks = new Map<string, Block>();
  private incompleteUntilMs = 0;
  /** The earliest `endsAtMs` among `blocks`. Before that time, `forgetEnded` has nothing to remove. */
  private firstEndMs = Infinity;

  constructor(@Inject(LimiterPort) private readonly limiter: LimiterPort) {
    const { events } = limiter;
    events.on('refused', (decision) => this.noteRefusal(decision));
    events.on('adjusted', (kind, charges) => {
      for (const charge of charges) {
        if (kind === 'block') this.note(charge, limiter.now() + charge.blockMs, true);
        else this.blocks.delete(budgetKey(charge));
      }
    });
  }

  /** Describes the current blocks for sharing. It keeps at most `longestList` of them, those that end last. */
  figures(longestList = Infinity): BlockFigures {
    this.forgetEnded(this.limiter.now());
    const all = [...this.blocks.values()].sort((a, b) => b.endsAtMs - a.endsAtMs);
    const blocks = all.slice(0, longestList);
    const charges = blocks.map(({ charge }) => charge);
    const declared = new Set(this.limiter.declaredLimits.map(({ scope }) => scope));
    const ofKeys = blocks.filter(({ charge }) => kindOf(charge) === 'key');
    return {
      blocks: blocks.map((block) => ({
        client: labelOfBlock(block),
        shown: block.shown,
        scope: block.charge.scope,
        endsAtMs: block.endsAtMs,
      })),
      incompleteUntilMs: Math.max(this.incompleteUntilMs, all.at(blocks.length)?.endsAtMs ?? 0),
      keys: groupBy(ofKeys, labelOfBlock).map(digestsOf),
      manualLimits: groupBy(
        charges.filter(({ scope }) => !declared.has(scope)),
        ({ scope }) => scope,
      ).map(([charge]) => describeManualLimit(charge, [kindOf(charge)])),
    };
  }

  /** Returns the blocked client whose address or fingerprint is `label`, if this process has seen its key. */
  clientLabelled(label: string): string | undefined {
    return [...this.blocks.values()].find((block) => !block.charge.digests && labelOfBlock(block) === label)
      ?.charge.client;
  }

  /** Asks the store about each block, and forgets those that are gone, as when another process has lifted them. */
  async forgetLifted(): Promise<void> {
    const check = async ([key, block]: [string, Block]): Promise<void> => {
      const { endsAtMs } = block;
      const { leftMs, isConfirmed } = await this.limiter.blockOn(block.charge);
      if (isConfirmed && leftMs === 0 && block.endsAtMs === endsAtMs) this.blocks.delete(key);
    };
    await Promise.all([...this.blocks].map(check));
  }

  private noteRefusal({ limits, charges, authority }: Decision): void {
    for (let i = 0; i < limits.length && authority !== 'none'; i++) {
      const { allowed, shadow, retryAfterMs, resetAtMs } = limits[i];
      const { blockMs, windowMs, resolutionMs = 0 } = charges[i];
      // The refusal may be a block if the policy has `blockSeconds`, or if the wait is longer than the window. The
      // latter shows a manual block made by another process, or before a restart.
      const mayBeBlock = blockMs > 0 || retryAfterMs > windowMs + resolutionMs;
      if (!allowed && !shadow && mayBeBlock) this.note(charges[i], resetAtMs, false);
    }
  }

  private note(charge: LimitCharge, endsAtMs: number, isByHand: boolean): void {
    if (charge.policy.name === DASHBOARD_POLICY) return;
    const known = this.blocks.get(budgetKey(charge));
    if (known) known.endsAtMs = Math.max(known.endsAtMs, endsAtMs);
    if (known && !isByHand) return;
    if (!known && !this.makeRoom(isByHand)) return this.leaveOut(endsAtMs);

    // Copy the client's name, because it may be a substring that keeps a much larger string of the request in memory.
    const copy = { ...charge, client: ownCopy(charge.client), key: undefined };
    const shown = charge.policy.showKeys && !charge.digests ? labelUnder(charge) : known?.shown;
    this.blocks.set(budgetKey(copy), {
      charge: copy,
      shown,
      isByHand,
      endsAtMs: known?.endsAtMs ?? endsAtMs,
    });
    this.firstEndMs = Math.min(this.firstEndMs, endsAtMs);
  }

  /**
   * Returns whether one more block can be recorded. When the table is full, only a manual block evicts another, so a
   * flood of automatic blocks cannot push out the manual ones.
   */
  private makeRoom(isByHand: boolean): boolean {
    this.forgetEnded(this.limiter.now());
    if (this.blocks.size < MAX_BLOCKS) return true;
    if (!isByHand) return false;
    const all = [...this.blocks];
    const [key, { endsAtMs }] = all.find(([, block]) => !block.isByHand) ?? all[0];
    this.leaveOut(endsAtMs);
    return this.blocks.delete(key);
  }

  private leaveOut(endsAtMs: number): void {
    this.incompleteUntilMs = Math.max(this.incompleteUntilMs, endsAtMs);
  }

  private forgetEnded(nowMs: number): void {
    if (nowMs < this.firstEndMs) return;
    for (const [key, { endsAtMs }] of this.blocks) if (endsAtMs <= nowMs) this.blocks.delete(key);
    this.firstEndMs = Math.min(...[...this.blocks.values()].map(({ endsAtMs }) => endsAtMs));
  }
}

function labelOfBlock(block: Block): string {
  const { charge } = block;
  return (block.label ??= charge.digests ? `key:${shortDigestOf(charge)}` : labelOf(charge.client));
}

/** Collects the store's digests for one key, given all the blocks of that key. */
function digestsOf(blocks: readonly Block[]): KeyDigests {
  const byScope = Object.fromEntries(blocks.map(({ charge }) => [charge.scope, budgetDigest(charge)]));
  return { label: labelOfBlock(blocks[0]), client: clientDigest(blocks[0].charge), byScope };
}
