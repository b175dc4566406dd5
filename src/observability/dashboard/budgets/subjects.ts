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
  /** The client's address, or its key's fingerprint. */
  readonly label: string;
  readonly digest: string;
  /** The value for a charge's `client`. It is a placeholder if this process has not seen the key. */
  readonly client: string;
  readonly key?: string | number;
  /** Set if this process has not seen the key: the digests of those of its budgets that are known, by scope. */
  readonly budgetDigests?: Readonly<Record<string, string>>;
  readonly isExempt?: boolean;
  /** Set if the policy computed this owner from a `clientFinder`'s request, to that request's caller. */
  readonly caller?: Caller;
}

/** The client that the operator wants to look up or change. */
export interface Subject {
  /** The operator's text, read directly as an address, a key or a fingerprint. */
  readonly typed: Owner;
  /** The made-up request that the app's `clientFinder` returned for that text, if any. */
  readonly standIn?: Caller;
}

/** Turns the operator's text into a `Subject`, and finds the `Owner` of that subject's budget under each limit. */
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
    // For a key clicked in a list, use the finder's request only if some policy computes that same key from it. The
    // finder may have mistaken the key for another kind of id.
    const owners = listed && this.limiter.declaredLimits.map((limit) => this.computedOwner(limit, standIn));
    const isOther = owners && !(await Promise.all(owners)).some((owner) => owner?.client === typed.client);
    return isOther ? { typed } : { typed, standIn };
  }

  /**
   * Returns the client that this limit counts the subject as. Undefined if the limit needs something that the
   * `clientFinder`'s request lacks.
   */
  async ownerUnder(known: KnownLimit, { typed, standIn }: Subject): Promise<Owner | undefined> {
    if (!standIn) return typed;
    const { limit, kinds, hasManualKeys } = known;
    const computed = await this.computedOwner(limit, standIn);
    if (computed && (computed.kind === 'key' || kinds.has('address'))) return computed;
    // Fall back to the typed text if manual checks may use this limit, because they pass their keys directly.
    return hasManualKeys || kinds.size === 0 ? typed : undefined;
  }

  /**
   * Finds the client with this address or fingerprint, using the recorded blocks, the shared figures and the overrides.
   */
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

  /**
   * Builds a charge on the owner's budget under `limit`. Undefined if neither its key nor that budget's digest is
   * known.
   */
  async chargeOn(owner: Owner, limit: Limit, maximum?: number): Promise<LimitCharge | undefined> {
    const charge = await this.limiter.chargeOn(limit, owner, maximum);
    if (!owner.budgetDigests) return charge;
    const budget = owner.budgetDigests[charge.scope];
    return budget ? { ...charge, digests: { client: owner.digest, budget } } : undefined;
  }

  /**
   * Runs the limit's `keyFunction` on the `clientFinder`'s request. Undefined if that request lacks something that the
   * key needs, such as an address or a field of the body.
   */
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
    // `exempt` tests single addresses, so a prefix counts as exempt only if its first and last addresses both are.
    const isExempt = !!exempt && (bits ? endsOf(group) : [address]).every((each) => exempt(each, 0));
    return { ...ownerOf(clientOfAddress(group)), isExempt };
  }
}

/** Matches a key that was built from a missing address or field, such as `unknown:alice` or `user:undefined`. */
const MISSING_KEY_PART = new RegExp(`(^|[ :|/])(undefined|${UNKNOWN_ADDRESS})($|[ :|/])`);

function ownerOf(client: string): Owner {
  const kind = isAddress(client) ? 'address' : 'key';
  return { kind, label: labelOf(client), digest: clientDigest({ client }), client };
}

function ownerOfKey(key: string): Owner {
  return { ...ownerOf(clientOfKey(key)), key };
}
