import { Inject, Injectable } from '@nestjs/common';
import { clientDigest } from '../../../core/digest.js';
import { RateLimitConfigError } from '../../../core/errors.js';
import type { Limit } from '../../../core/policy.js';
import type { Caller } from '../../../limiter/charges/charge-builder.js';
import type { LimitCharge } from '../../../limiter/charges/charge.js';
import { addressGroup, addressIn, endsOf, UNKNOWN_ADDRESS } from '../../../limiter/clients/address.js';
import { clientOfAddress, clientOfKey, isAddress, labelOf } from '../../../limiter/clients/client.js';
import { fingerprintIn, isAddressLabel } from '../../../limiter/clients/labels.js';
import { StandIns } from '../client-finder.js';
import type { ClientQuery } from '../client-query.js';
import { BlockRecorder } from '../figures/block-recorder.js';
import type { AllFigures } from '../figures/shared-figures.js';
import { TrafficRecorder } from '../figures/traffic-recorder.js';
import { LimiterPort } from '../limiter-port.js';
import type { ClientKind } from '../views.js';
import type { KnownLimit } from './known-limits.js';

/** The client that a budget belongs to. */
export interface Owner {
  readonly kind: ClientKind;
  /** Its address or fingerprint. */
  readonly label: string;
  readonly digest: string;
  /** As a charge names it. For a key that this process has not seen, a placeholder. */
  readonly client: string;
  readonly key?: string | number;
  /** For a key that this process has not seen, the digests of the budgets that can be reached, by scope. */
  readonly budgetDigests?: Readonly<Record<string, string>>;
  readonly isExempt?: boolean;
  /** The stand-in request from which the policy computed this owner. */
  readonly caller?: Caller;
}

/** Whom a look-up or a change is about. */
export interface Subject {
  /** The client that the operator's text names by itself. */
  readonly typed: Owner;
  /** The request that the app's `clientFinder` made of that text. */
  readonly standIn?: Caller;
}

/** Works out whom an operator means, and who that is under each limit. */
@Injectable()
export class Subjects {
  constructor(
    @Inject(LimiterPort) private readonly limiter: LimiterPort,
    @Inject(StandIns) private readonly standIns: StandIns,
    @Inject(TrafficRecorder) private readonly traffic: TrafficRecorder,
    @Inject(BlockRecorder) private readonly blocks: BlockRecorder,
  ) {}

  async find({ client, asKey, listed }: ClientQuery, figures: AllFigures): Promise<Subject> {
    if (asKey) return { typed: ownerOfKey(client) };
    const text = client.trim();
    const typed = this.typed(text, figures);
    if (fingerprintIn(text) || (listed && typed.kind === 'address')) return { typed };
    const req = await this.standIns.requestFor(text);
    if (!req) return { typed };

    const standIn = this.limiter.callerOf(req);
    // A listed key is an account's id or the like, which the finder may have taken for something else.
    const owners = listed && this.limiter.declaredLimits.map((limit) => this.computedOwner(limit, standIn));
    const isOther = owners && !(await Promise.all(owners)).some((owner) => owner?.client === typed.client);
    return isOther ? { typed } : { typed, standIn };
  }

  /** Undefined if the limit counts by something that the subject's stand-in request does not have. */
  async ownerUnder(known: KnownLimit, { typed, standIn }: Subject): Promise<Owner | undefined> {
    if (!standIn) return typed;
    const { limit, kinds, hasManualKeys } = known;
    const computed = await this.computedOwner(limit, standIn);
    if (computed && (computed.kind === 'key' || kinds.has('address'))) return computed;
    // A manual check brings a key of its own, which may be the very text that was typed.
    return hasManualKeys || kinds.size === 0 ? typed : undefined;
  }

  /** The client with this address or fingerprint, by what the blocks, the figures and the overrides say of it. */
  published(label: string, { traffic, blocks }: AllFigures): Owner | undefined {
    if (isAddressLabel(label)) return ownerOf(clientOfAddress(label));
    const blocked = this.blocks.clientLabelled(label);
    if (blocked !== undefined) return ownerOf(blocked);
    const keys = [...traffic, ...blocks].flatMap(({ keys }) => keys.filter((key) => key.label === label));
    const digest =
      keys.at(0)?.client ??
      this.limiter.overrides.all.find((each) => each.digest?.startsWith(fingerprintIn(label)!))?.digest;
    if (!digest) return undefined;
    const budgetDigests = Object.assign({}, ...keys.map(({ byScope }) => byScope));
    return { kind: 'key', label, digest, client: `@?${digest}`, budgetDigests };
  }

  /** Undefined if this budget of the owner cannot be reached without its key. */
  async chargeOn(owner: Owner, limit: Limit, maximum?: number): Promise<LimitCharge | undefined> {
    const charge = await this.limiter.chargeOn(limit, owner, maximum);
    if (!owner.budgetDigests) return charge;
    const budget = owner.budgetDigests[charge.scope];
    return budget ? { ...charge, digests: { client: owner.digest, budget } } : undefined;
  }

  /** Undefined if the stand-in lacks what the limit counts by, such as an address or a field of the body. */
  private async computedOwner(limit: Limit, caller: Caller): Promise<Owner | undefined> {
    const owner = await this.limiter.ownerOf(limit, caller).catch(() => undefined);
    if (!owner || MISSING_KEY_PART.test(String(owner.key))) return undefined;
    return { ...ownerOf(owner.client), key: owner.key, caller };
  }

  private typed(text: string, figures: AllFigures): Owner {
    if (text === UNKNOWN_ADDRESS) return ownerOf(clientOfAddress(text));
    if (!fingerprintIn(text)) return this.typedAddress(text) ?? ownerOfKey(text);

    const label = `key:${fingerprintIn(text)}`;
    const seen = this.traffic.clientLabelled(label);
    const owner = seen === undefined ? this.published(label, figures) : ownerOf(seen);
    if (owner) return owner;
    const who = figures.sharing === 'off' ? 'This process is' : 'The processes are';
    throw new RateLimitConfigError(`${who} not tracking ${label}. Type the key itself.`);
  }

  private typedAddress(text: string): Owner | undefined {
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
    return { ...ownerOf(clientOfAddress(group)), isExempt };
  }
}

/** What a missing address or field leaves in a key that joins several, such as `unknown:alice`. */
const MISSING_KEY_PART = new RegExp(`(^|[ :|/])(undefined|${UNKNOWN_ADDRESS})($|[ :|/])`);

function ownerOf(client: string): Owner {
  const kind = isAddress(client) ? 'address' : 'key';
  return { kind, label: labelOf(client), digest: clientDigest({ client }), client };
}

function ownerOfKey(key: string): Owner {
  return { ...ownerOf(clientOfKey(key)), key };
}
