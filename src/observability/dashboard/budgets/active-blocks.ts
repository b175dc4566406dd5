import { Inject, Injectable } from '@nestjs/common';
import { groupBy } from '../figures/add-up.js';
import type { KnownBlock } from '../figures/figures.js';
import type { AllFigures } from '../figures/shared-figures.js';
import { LimiterPort } from '../limiter-port.js';
import type { BlockedClient, BlockList } from '../views.js';
import { knownLimits } from './known-limits.js';
import { Subjects } from './subjects.js';

/** The most blocks to list. Each one costs a store command on every refresh of the page. */
const MAX_LISTED_BLOCKS = 200;

/** Lists the blocks that any process has recorded, after asking the store how long each still lasts. */
@Injectable()
export class ActiveBlocks {
  constructor(
    @Inject(LimiterPort) private readonly limiter: LimiterPort,
    @Inject(Subjects) private readonly subjects: Subjects,
  ) {}

  async list(figures: AllFigures): Promise<BlockList> {
    const { limiter } = this;
    const nowMs = limiter.now();
    const limits = knownLimits(limiter, figures);
    const known = figures.blocks
      .flatMap(({ blocks }) => blocks.filter(({ endsAtMs }) => endsAtMs > nowMs))
      .sort((a, b) => b.endsAtMs - a.endsAtMs);
    const candidates = groupBy(known, ({ scope, client }) => scope + client).map(([longest]) => longest);

    const confirm = async ({ client, shown, scope, endsAtMs }: KnownBlock) => {
      const limit = limits.get(scope)?.limit;
      const owner = this.subjects.published(client, figures);
      const charge = limit && owner && (await this.subjects.chargeOn(owner, limit, 0));
      if (!charge || limit.shadow) return [];
      const { leftMs, isConfirmed } = await limiter.blockOn(charge);
      return {
        client,
        shown,
        policy: limit.name,
        leftMs: isConfirmed ? leftMs : endsAtMs - nowMs,
        isConfirmed,
      };
    };
    const blocks = (await Promise.all(candidates.slice(0, MAX_LISTED_BLOCKS).map(confirm))).flat();
    const byClient = groupBy(
      blocks.filter(({ leftMs }) => leftMs > 0),
      ({ client }) => client,
    );
    return {
      clients: byClient.map((group): BlockedClient => ({
        client: group.find(({ shown }) => shown)?.shown ?? group[0].client,
        blocks: group.map(({ policy, leftMs }) => ({ policy, leftMs })),
      })),
      isComplete:
        candidates.length <= MAX_LISTED_BLOCKS &&
        figures.blocks.every(({ incompleteUntilMs }) => incompleteUntilMs <= nowMs),
      isConfirmed: blocks.every(({ isConfirmed }) => isConfirmed),
    };
  }
}
