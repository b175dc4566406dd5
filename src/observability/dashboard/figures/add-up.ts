// Adds up the figures of several processes. Each process's minutes are first shifted by the age of its figures.
import { addressIn, isPrivateAddress } from '../../../limiter/clients/address.js';
import { isAddressLabel } from '../../../limiter/clients/labels.js';
import { shortDigestIn } from '../labels.js';
import type { AddressCount, CheckOutcome, ClientView, Crowding, Series, TrafficView } from '../views.js';
import { OUTCOMES, type PolicyFigures, type TopClientFigures, type TrafficFigures } from './figures.js';
import { MAJORITY_MINUTES } from './majority-client.js';
import { aged, byName, type History, HOUR_MINUTES, minuteOf, sum } from './minute-counts.js';
import { slotOf, SLOTS } from './top-clients.js';

const LISTED_ADDRESSES = 5;
const LISTED_CLIENTS = 10;
const CROWDING_MIN_CHECKS = 50;

/** Combines the figures of all processes into one view. `isRunning` tells which processes are still reporting. */
export function addUp(
  all: readonly TrafficFigures[],
  nowMs: number,
  isRunning: (figures: TrafficFigures) => boolean,
): TrafficView {
  /** Sums one series over all processes, and returns a count for each minute, oldest first. */
  const perMinute = (countsOf: (figures: TrafficFigures) => number[] | undefined): number[] => {
    const each = all.map((figures) =>
      aged(countsOf(figures) ?? [], minuteOf(nowMs) - minuteOf(figures.atMs), HOUR_MINUTES),
    );
    return Array.from({ length: HOUR_MINUTES }, (_, age) => sum(each.map((counts) => counts[age]))).reverse();
  };
  const seriesOf = (historyOf: (figures: TrafficFigures) => History<CheckOutcome> | undefined): Series =>
    byName(OUTCOMES, (outcome) => perMinute((figures) => historyOf(figures)?.[outcome]));

  const names = new Set(all.flatMap(({ policies }) => policies.map(({ policy }) => policy)));
  const policies = [...names].map((policy) => ({
    policy,
    ...seriesOf((figures) => policyIn(figures, policy)?.checks),
  }));
  const running = all.filter(isRunning);
  const refused = ranked(all, 'refused', nowMs);
  const refusedIds = new Set(refused.map(idOf));
  return {
    processes: { running: running.length, stopped: all.length - running.length },
    requests: seriesOf(({ requests }) => requests),
    manualChecks: seriesOf(({ manualChecks }) => manualChecks),
    degraded: sum(perMinute(({ withoutStore }) => withoutStore.degraded)),
    shed: sum(perMinute(({ withoutStore }) => withoutStore.shed)),
    policies,
    refused: refused.slice(0, LISTED_CLIENTS),
    nearLimit: ranked(all, 'nearLimit', nowMs)
      .filter((view) => !refusedIds.has(idOf(view)))
      .slice(0, LISTED_CLIENTS),
    crowded: policies.flatMap((series) => crowdingOf(series.policy, series, running) ?? []),
  };
}

/** Adds up the address counts of these clients, and returns the `LISTED_ADDRESSES` most frequent. */
export function topAddresses(topClients: readonly Pick<TopClientFigures, 'addresses'>[]): AddressCount[] {
  return groupBy(
    topClients.flatMap(({ addresses }) => addresses),
    ({ address }) => address,
  )
    .map((group) => ({ address: group[0].address, count: sum(group.map(({ count }) => count)) }))
    .sort(byCount)
    .slice(0, LISTED_ADDRESSES);
}

export function policyIn({ policies }: TrafficFigures, name: string): PolicyFigures | undefined {
  return policies.find(({ policy }) => policy === name);
}

export function groupBy<T>(items: readonly T[], keyOf: (item: T) => string): T[][] {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return [...groups.values()];
}

function ranked(all: readonly TrafficFigures[], list: 'refused' | 'nearLimit', nowMs: number): ClientView[] {
  const views = all.flatMap((figures) => {
    const slotsPassed = slotOf(minuteOf(nowMs)) - slotOf(minuteOf(figures.atMs));
    return figures[list].map(({ slots, ...view }) => ({
      ...view,
      count: sum(aged(slots, slotsPassed, SLOTS)),
    }));
  });
  return groupBy(
    views.filter(({ count }) => count > 0),
    idOf,
  )
    .map((group) => ({
      ...group.reduce((latest, view) => (view.atMs > latest.atMs ? view : latest)),
      count: sum(group.map(({ count }) => count)),
      addresses: topAddresses(group),
    }))
    .sort(byCount);
}

/**
 * Returns the client that made over half of the policy's recent checks, if there were `CROWDING_MIN_CHECKS` or more.
 */
function crowdingOf(
  policy: string,
  series: Series,
  running: readonly TrafficFigures[],
): Crowding | undefined {
  const total = sum(OUTCOMES.flatMap((outcome) => series[outcome].slice(-MAJORITY_MINUTES)));
  if (total < CROWDING_MIN_CHECKS) return undefined;
  const leaders = running.flatMap((figures) => policyIn(figures, policy)?.leader ?? []);
  return groupBy(leaders, ({ client }) => client)
    .map((group) => {
      const [{ client }] = group;
      const share = Math.min(1, sum(group.map(({ checks }) => checks)) / total);
      return { policy, client, share, kind: crowdingKindOf(client) };
    })
    .find(({ share }) => share > 0.5);
}

function crowdingKindOf(label: string): Crowding['kind'] {
  if (!isAddressLabel(label)) return 'key';
  // A label with no address is a peer on a Unix socket, which counts as private.
  const address = addressIn(label);
  return !address || isPrivateAddress(address) ? 'privateAddress' : 'publicAddress';
}

const idOf = ({ policy, client }: ClientView): string => shortDigestIn(client) + policy;

const byCount = (a: { count: number }, b: { count: number }): number => b.count - a.count;
