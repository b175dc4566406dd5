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
  /** Its client's label under `showKeys`. */
  readonly shown: string | undefined;
  endsAtMs: number;
  /** Its client's address or fingerprint. Worked out when it is first shown, since that takes a hash. */
  label?: string;
}

/**
 * The budgets that this process has reason to think blocked. A store cannot list its blocks, and a refusal
 * does not say whether it is one, so whoever shows these asks the store about each.
 */
@Injectable()
export class BlockRecorder {
  private readonly blocks = new Map<string, Block>();
  private incompleteUntilMs = 0;
  /** Until then, none has ended that could make room. */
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

  /** No list in it is longer than `longestList`. */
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

  /** The blocked client that is shown as `label`, if this process has seen its key. */
  clientLabelled(label: string): string | undefined {
    return [...this.blocks.values()].find((block) => !block.charge.digests && labelOfBlock(block) === label)
      ?.charge.client;
  }

  /** Forgets those that the store no longer has, as when another process has lifted them. */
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
      // A wait that is longer than the window may be a block that was made elsewhere, or before a restart.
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

    // A client's name may be a slice of a whole request, which it would keep alive.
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

  /** No flood of blocks that a policy starts can push out one that was made by hand. */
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

/** From the blocks of one key. */
function digestsOf(blocks: readonly Block[]): KeyDigests {
  const byScope = Object.fromEntries(blocks.map(({ charge }) => [charge.scope, budgetDigest(charge)]));
  return { label: labelOfBlock(blocks[0]), client: clientDigest(blocks[0].charge), byScope };
}
