import assert from 'node:assert/strict';
import { enter, interleave } from '../rounds.mjs';
import { growthRow } from '../rows.mjs';
import { eventually, newPlace, openDataSource, STORE_TITLES } from '../servers.mjs';

/** More expired rows than the purge can delete in a round. If it ran out, it would rest for seconds. */
const BACKLOG = 60_000;
const ONE_STEP = 512;
const FAR_FUTURE_MS = 4e12;

/** A table of the numbers from 1 to `count`, in a column named `seq`. */
const NUMBERS = {
  postgres: (count) => `generate_series(1, ${count}) AS seq`,
  mariadb: (count) => `seq_1_to_${count}`,
};

/** A token bucket on a table of so many live rows, a tenth of them in use. Its purge runs only in its own rounds. */
async function enterWithTable(store, dataSource, rows, settings) {
  const keys = rows / 10;
  const { measure, verify, place, worker } = await enter(
    'tokenBucket',
    store,
    { keys, inFlight: 64 },
    settings,
  );
  let inserts = 0;
  const insert = (count, untilMs) =>
    dataSource.query(
      `INSERT INTO ${place.name} (store_key, format_version, spent, until_ms, purge_at_ms)
       SELECT md5(concat('${inserts++}:', seq)), 1, 1, ${untilMs}, ${untilMs} FROM ${NUMBERS[store](count)} ORDER BY 1`,
    );
  const countExpired = async () =>
    Number((await dataSource.query(`SELECT count(*) AS n FROM ${place.name} WHERE purge_at_ms = 1`))[0].n);

  await insert(rows - keys, FAR_FUTURE_MS);
  await dataSource.query(`ANALYZE ${store === 'mariadb' ? 'TABLE' : ''} ${place.name}`);
  worker.pause();

  return {
    async measure() {
      const before = await countExpired();
      if (before < BACKLOG) await insert(BACKLOG - before, 1);
      worker.resume();
      // A step that spanned the pause looks slow to the purge, which then rests for up to ten seconds.
      await eventually(
        async () => assert((await countExpired()) < BACKLOG - ONE_STEP, 'The purge is not running.'),
        60_000,
      );
      const sample = await measure();
      worker.pause();
      assert((await countExpired()) > 0, 'The purge ran out of rows.');
      return sample;
    },
    async verify() {
      worker.resume();
      await verify();
    },
  };
}

export const LARGE_TABLE_CASES = Object.keys(NUMBERS).map((store) => ({
  name: `growth-table-${store}`,
  title: `${STORE_TITLES[store]}, a table of 1,000,000 rows against 100,000, with the purge running`,
  needs: store,
  async run(settings) {
    const dataSource = await openDataSource(store, (await newPlace(store)).url);
    try {
      const entrants = await Promise.all(
        [1_000_000, 100_000].map((rows) =>
          enterWithTable(store, dataSource, rows * settings.scale, settings),
        ),
      );
      return [
        growthRow(
          'token bucket, 64 in flight: time per check',
          ...(await interleave(entrants, settings.rounds)),
          2,
        ),
      ];
    } finally {
      await dataSource.destroy();
    }
  },
}));
