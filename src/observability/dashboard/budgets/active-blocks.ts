import { Inject, Injectable } from '@nestjs/common';
import { DecisionCounter } from '../../decision-counter.js';
import { groupBy } from '../figures/add-up.js';
import type { KnownBlock } from '../figures/figures.js';
import type { AllFigures } from '../figures/shared-figures.js';
import type { BlockedClient, BlockList } from '../views.js';
import { knownLimits } from './known-limits.js';
import { blockOn } from './standing.js';
import { Subjects } from './subjects.js';

/** Each is a question to the store, every time that the page refreshes. */
const MAX_LISTED_BLOCKS = 200;

/** Lists the blocks that any process knows of, as the store has them now. */
@Injectable()
export class ActiveBlocks {
  constructor(
    @Inject(DecisionCounter) private readonly counter: DecisionCounter,
    @Inject(Subjects) private readonly subjects: Subjects,
  ) {}

  async list(figures: AllFigures): Promise<BlockList> {
    const { limiter } = this.counter;
    const nowMs = limiter.ledger.now();
    const limits = knownLimits(this.counter, figures);
    const known = figures.blocks
      .flatMap(({ blocks }) => blocks.filter(({ endsAtMs }) => endsAtMs > nowMs))
      .sort((a, b) => b.endsAtMs - a.endsAtMs);
    const candidates = groupBy(known, ({ scope, client }) => scope + client).map(([longest]) => longest);

    const confirm = async ({ client, scope, endsAtMs }: KnownBlock) => {
      const limit = limits.get(scope)?.limit;
      const subject = this.subjects.published(client, figures);
      const charge = limit && subject && (await this.subjects.chargeOn(subject, limit, 0));
      if (!charge || limit.shadow) return [];
      const { leftMs, isConfirmed } = await blockOn(limiter, charge);
      return { client, policy: limit.name, leftMs: isConfirmed ? leftMs : endsAtMs - nowMs, isConfirmed };
    };
    const blocks = (await Promise.all(candidates.slice(0, MAX_LISTED_BLOCKS).map(confirm))).flat();
    const byClient = groupBy(
      blocks.filter(({ leftMs }) => leftMs > 0),
      ({ client }) => client,
    );
    return {
      clients: byClient.map((group): BlockedClient => ({
        client: group[0].client,
        blocks: group.map(({ policy, leftMs }) => ({ policy, leftMs })),
      })),
      isComplete:
        candidates.length <= MAX_LISTED_BLOCKS &&
        figures.blocks.every(({ incompleteUntilMs }) => incompleteUntilMs <= nowMs),
      isConfirmed: blocks.every(({ isConfirmed }) => isConfirmed),
    };
  }
}
