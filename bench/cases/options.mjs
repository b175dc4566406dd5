// What a feature or a driver costs, each against the nearest thing without it.
import { ours, SEMAPHORE } from '../contestants.mjs';
import { race } from '../rounds.mjs';
import { against, atLeast } from '../rows.mjs';
import { STORE_TITLES } from '../servers.mjs';
import { MEMORY_FIELD, SHARED_KEYS } from './peers.mjs';

/** `contestants` are named by what their rows say of them. */
function optionCase(store, variant, contestants, baseline, { least, inFlight = [64] }) {
  const field = store === 'memory' ? MEMORY_FIELD : { store, keys: SHARED_KEYS, inFlight };
  return {
    name: `${store}-${variant}`,
    needs: [store],
    async run(settings) {
      const results = await race([...Object.values(contestants), baseline], field, settings);
      return Object.entries(contestants).flatMap(([about, contestant]) =>
        field.inFlight.map((count, index) => ({
          table: 'options',
          label: `${about}: ${STORE_TITLES[store]}, ${count}`,
          target: atLeast(least),
          ...against(results[index], contestant, baseline),
        })),
      );
    },
  };
}

/** Its period began yesterday, so it does not end during the run. */
const MONTHLY = ours({ period: 'month', timeZone: 'America/New_York', anchor: Date.now() - 86_400_000 });

const calendarCase = (store) =>
  optionCase(store, 'calendar', { 'Calendar month / fixed window': MONTHLY }, ours('fixedWindow'), {
    least: 0.9,
  });

function driversCase(store, drivers) {
  const named = drivers.map((driver) => [`\`${driver}\` / TypeORM`, ours('tokenBucket', { driver })]);
  const goal = { least: 1, inFlight: [1] };
  return optionCase(store, 'drivers', Object.fromEntries(named), ours('tokenBucket'), goal);
}

export const OPTION_CASES = [
  calendarCase('memory'),
  calendarCase('redis'),
  optionCase(
    'redis',
    'concurrency',
    { 'Taking and giving back a place / redis-semaphore': ours('concurrency') },
    SEMAPHORE,
    { least: 1.5 },
  ),
  calendarCase('postgres'),
  driversCase('postgres', ['pgDriver', 'postgresJsDriver']),
  driversCase('mariadb', ['mysql2Driver']),
];
