import { Inject, Injectable } from '@nestjs/common';
import { clientDigest } from '../../../core/digest.js';
import { RateLimitConfigError } from '../../../core/errors.js';
import type { Limit } from '../../../core/policy.js';
import type { LimitCharge } from '../../../limiter/charge.js';
import { addressGroup, addressIn, endsOf, UNKNOWN_ADDRESS } from '../../../limiter/clients/address.js';
import { clientOfAddress, clientOfKey, labelOf } from '../../../limiter/clients/client.js';
import type { Limiter } from '../../../limiter/limiter.js';
import { DecisionCounter } from '../../decision-counter.js';
import type { ClientQuery } from '../client-query.js';
import { BlockRecorder } from '../figures/block-recorder.js';
import type { AllFigures } from '../figures/shared-figures.js';
import { TrafficRecorder } from '../figures/traffic-recorder.js';
import { FINGERPRINT, kindOfLabel } from '../labels.js';

/** The client that a look-up or a change is about. */
export interface Subject {
  readonly label: string;
  readonly digest: string;
  /** As a charge names it. For a key that this process has not seen, a stand-in. */
  readonly client: string;
  /** For such a key, the digests of the budgets that can be reached, by scope. */
  readonly budgetDigests?: Readonly<Record<string, string>>;
  readonly isExempt: boolean;
}

/** Works out whom an operator means, and makes the charges that reach that client's budgets. */
@Injectable()
export class Subjects {
  private readonly limiter: Limiter;

  constructor(
    @Inject(DecisionCounter) { limiter }: DecisionCounter,
    @Inject(TrafficRecorder) private readonly traffic: TrafficRecorder,
    @Inject(BlockRecorder) private readonly blocks: BlockRecorder,
  ) {
    this.limiter = limiter;
  }

  typed({ client, asKey }: Pick<ClientQuery, 'client' | 'asKey'>, figures: AllFigures): Subject {
    if (asKey) return subjectOf(clientOfKey(client));
    const text = client.trim();
    if (text === UNKNOWN_ADDRESS) return subjectOf(clientOfAddress(text));
    if (!FINGERPRINT.test(text)) return this.typedAddress(text) ?? subjectOf(clientOfKey(text));

    const seen = this.traffic.clientLabelled(text);
    const subject = seen === undefined ? this.published(text, figures) : subjectOf(seen);
    if (subject) return subject;
    const who = figures.sharing === 'off' ? 'This process is' : 'The processes are';
    throw new RateLimitConfigError(`${who} not tracking ${text}. Type the key itself.`);
  }

  /** The client with this label, by what the blocks, the figures and the overrides say of it. */
  published(label: string, { traffic, blocks }: AllFigures): Subject | undefined {
    if (kindOfLabel(label) === 'address') return subjectOf(clientOfAddress(label));
    const blocked = this.blocks.clientLabelled(label);
    if (blocked !== undefined) return subjectOf(blocked);
    const keys = [...traffic, ...blocks].flatMap(({ keys }) => keys.filter((key) => key.label === label));
    const digest =
      keys.at(0)?.client ?? this.limiter.overrides.all.find(({ client }) => client === label)?.digest;
    if (!digest) return undefined;
    const budgetDigests = Object.assign({}, ...keys.map(({ byScope }) => byScope));
    return { label, digest, client: `@?${digest}`, budgetDigests, isExempt: false };
  }

  /** Undefined if this budget of the subject cannot be reached without its key. */
  async chargeOn(subject: Subject, limit: Limit, maximum: number): Promise<LimitCharge | undefined> {
    const charge = await this.limiter.charges.forBudget(limit, subject.client, maximum, 1);
    if (!subject.budgetDigests) return charge;
    const budget = subject.budgetDigests[charge.scope];
    return budget ? { ...charge, digests: { client: subject.digest, budget } } : undefined;
  }

  private typedAddress(text: string): Subject | undefined {
    const [, host = text, bits] = /^(.+)\/(\d+)$/.exec(text) ?? [];
    const address = addressIn(host);
    if (!address) return undefined;
    const { ipv6Prefix, exempt } = this.limiter.settings;
    const clientBits = address.includes(':') ? ipv6Prefix : host.includes(':') ? 128 : 32;
    if (Number(bits) < clientBits) {
      throw new RateLimitConfigError(
        `${text} is a range, and a budget belongs to one IPv4 address or one IPv6 /${ipv6Prefix}. ` +
          'Give one of those, or block the range in your proxy or firewall.',
      );
    }
    const group = addressGroup(address, ipv6Prefix);
    // Exemption goes by the whole address, so a prefix is exempt only if it is from end to end.
    const isExempt = !!exempt && (bits ? endsOf(group) : [address]).every((each) => exempt(each, 0));
    return { ...subjectOf(clientOfAddress(group)), isExempt };
  }
}

function subjectOf(client: string): Subject {
  return { label: labelOf(client), digest: clientDigest({ client }), client, isExempt: false };
}
