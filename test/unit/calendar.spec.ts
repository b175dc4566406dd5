import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { DateTime, IANAZone } from 'luxon';
import {
  type Calendar,
  isTimeZone,
  loadCalendar,
  LONGEST_PERIOD_MS,
  PERIODS,
} from '../../src/core/calendar.js';

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const at = (text: string) => Date.parse(text);

let calendar: Calendar;
beforeAll(async () => void (calendar = await loadCalendar()));
afterEach(() => jest.restoreAllMocks());

it.each([
  ['month', 'UTC', undefined, '2027-02-10T00:00Z', '2027-03-01T00:00Z'],
  ['week', 'UTC', undefined, '2027-02-14T23:59Z', '2027-02-15T00:00Z'],
  ['year', 'Asia/Kathmandu', undefined, '2027-12-31T18:15Z', '2028-12-31T18:15Z'],
  ['day', 'america/new_york', undefined, '2027-03-14T12:00Z', '2027-03-15T04:00Z'],
  ['month', 'UTC', '2027-01-31T09:30Z', '2027-02-28T09:29Z', '2027-02-28T09:30Z'],
  ['month', 'UTC', '2027-01-31T09:30Z', '2027-02-28T09:30Z', '2027-03-31T09:30Z'],
  // Anchors in the future, and on a leap day.
  ['month', 'UTC', '2031-05-31T00:00Z', '2028-02-01T00:00Z', '2028-02-29T00:00Z'],
  ['year', 'UTC', '2024-02-29T12:00Z', '2027-01-01T00:00Z', '2027-02-28T12:00Z'],
  ['year', 'UTC', '2024-02-29T12:00Z', '2028-01-01T00:00Z', '2028-02-29T12:00Z'],
  ['day', 'UTC', '9999-12-31T23:59Z', '2027-01-01T00:00Z', '2027-01-01T23:59Z'],
  // Midnight is skipped, and comes twice.
  ['day', 'America/Havana', undefined, '2024-03-09T12:00Z', '2024-03-10T05:00Z'],
  ['day', 'America/Havana', undefined, '2024-11-02T12:00Z', '2024-11-03T04:00Z'],
  ['day', 'America/Havana', undefined, '2024-11-03T04:30Z', '2024-11-04T05:00Z'],
  // 02:15 becomes 02:45.
  ['day', 'Australia/Lord_Howe', '2024-07-01T02:15+10:30', '2024-10-05T00:00Z', '2024-10-06T02:45+11:00'],
  // An anchor starts a period even in the second of two like hours.
  ['day', 'America/New_York', '2024-11-03T01:30-05:00', '2024-11-03T00:00Z', '2024-11-03T01:30-05:00'],
  // Samoa had no 30 December 2011.
  ['day', 'Pacific/Apia', undefined, '2011-12-29T12:00-10:00', '2011-12-31T00:00+14:00'],
] as const)('ends a %s in %s, anchored at %s, that holds %s at %s', (period, zone, anchor, now, end) => {
  expect(calendar.periodsAround(period, zone, anchor && at(anchor), at(now))[2]).toBe(at(end));
});

/** A calendar without luxon: it reads the wall clock from Intl, and finds moments by trying every offset. */
function naiveCalendar(timeZone: string) {
  const format = new Intl.DateTimeFormat('sv', { timeZone, dateStyle: 'short', timeStyle: 'medium' });
  const wallMs = (ms: number) => at(`${format.format(ms).replace(' ', 'T')}Z`) + (ms % 1000);
  const momentOf = (localMs: number) => {
    const offsets = [-2, 0, 2].map((days) => localMs + days * DAY_MS).map((ms) => wallMs(ms) - ms);
    const matches = offsets.map((offset) => localMs - offset).filter((ms) => wallMs(ms) === localMs);
    return matches.length > 0 ? Math.min(...matches) : localMs - offsets[0];
  };

  function startsPeriod(period: string, day: Date, anchor: Date) {
    const lastOfMonth = new Date(Date.UTC(day.getUTCFullYear(), day.getUTCMonth() + 1, 0)).getUTCDate();
    const isDayOfMonth = day.getUTCDate() === Math.min(anchor.getUTCDate(), lastOfMonth);
    if (period === 'week') return day.getUTCDay() === anchor.getUTCDay();
    if (period === 'year') return isDayOfMonth && day.getUTCMonth() === anchor.getUTCMonth();
    return period === 'day' || isDayOfMonth;
  }

  function periodsAround(period: string, anchorMs: number | undefined, nowMs: number) {
    const anchor = new Date(anchorMs === undefined ? at('2024-01-01T00:00Z') : wallMs(anchorMs));
    const reach = { day: 4, week: 16, month: 64, year: 740 }[period]!;
    const todayMs = nowMs - (nowMs % DAY_MS) + (+anchor % DAY_MS);
    const moments = Array.from({ length: 2 * reach + 1 }, (_, i) => todayMs + (i - reach) * DAY_MS)
      .filter((ms) => startsPeriod(period, new Date(ms), anchor))
      .map((ms) => (ms === +anchor && anchorMs) || momentOf(ms));
    const starts = [...new Set(moments)];
    const next = starts.findIndex((ms) => ms > nowMs);
    return starts.slice(next - 2, next + 2);
  }

  /** The hours in which the zone's offset changes. */
  function changesIn(year: number) {
    const changesBy = (ms: number, stepMs: number) => wallMs(ms + stepMs) - wallMs(ms) !== stepMs;
    return Array.from({ length: 366 }, (_, day) => Date.UTC(year, 0, day + 1))
      .filter((ms) => changesBy(ms, DAY_MS))
      .flatMap((ms) => Array.from({ length: 24 }, (_, hour) => ms + hour * HOUR_MS))
      .filter((ms) => changesBy(ms, HOUR_MS));
  }
  return { periodsAround, changesIn };
}

describe('agrees with an independent calculation', () => {
  it('in any zone, with any anchor', () => {
    const moment = fc
      .noBias(fc.integer({ min: 0, max: 40 * 366 * 86_400 }))
      .map((s) => at('2000-01-01') + s * 999);
    const zone = fc.noBias(fc.constantFrom(...Intl.supportedValuesOf('timeZone')));
    const anchor = fc.option(moment, { nil: undefined, freq: 3 });

    const property = fc.property(
      fc.constantFrom(...PERIODS),
      zone,
      anchor,
      moment,
      (period, zone, anchorMs, nowMs) => {
        const expected = naiveCalendar(zone).periodsAround(period, anchorMs, nowMs);
        expect(calendar.periodsAround(period, zone, anchorMs, nowMs)).toEqual(expected);
        expect(calendar.periodsAround(period, zone, anchorMs, expected[2] - 1)).toEqual(expected);
        expect(calendar.periodsAround(period, zone, anchorMs, expected[2]).slice(0, 3)).toEqual(
          expected.slice(1),
        );
        expect(calendar.periodsAround(period, zone, anchorMs, expected[1])).toEqual(expected);
      },
    );

    fc.assert(property, { seed: 14, numRuns: 500 });
  });

  it.each([
    ['America/Havana', 2024],
    ['America/Santiago', 2024],
    ['America/Sao_Paulo', 2018],
    ['Asia/Beirut', 2024],
    ['Atlantic/Azores', 2024],
    ['Australia/Lord_Howe', 2024],
    ['Antarctica/Troll', 2024],
    ['Europe/Dublin', 2024],
    ['Pacific/Chatham', 2024],
    ['Pacific/Apia', 2011],
  ])('around each clock change of %s in %d', (zone, year) => {
    const naive = naiveCalendar(zone);
    const changes = naive.changesIn(year);
    expect(changes.length).toBeGreaterThan(1);

    for (const changeMs of changes) {
      // Anchors four weeks earlier, at each quarter of an hour around the change.
      const anchors = Array.from({ length: 17 }, (_, i) => changeMs - 28 * DAY_MS + ((i - 4) * HOUR_MS) / 4);
      for (const anchorMs of [undefined, ...anchors]) {
        for (const nowMs of [changeMs - DAY_MS, changeMs, changeMs + 1.25 * HOUR_MS]) {
          const boundaries = calendar.periodsAround('day', zone, anchorMs, nowMs);
          expect(boundaries).toEqual(naive.periodsAround('day', anchorMs, nowMs));
          if (year > 2011) expect(boundaries[2] - boundaries[1]).toBeLessThanOrEqual(LONGEST_PERIOD_MS.day);
        }
      }
    }
  });
});

it('leaves the date library alone within a period, whatever the number of anchors', () => {
  const ask = (nowMs: number) =>
    Array.from({ length: 2000 }, (_, i) => calendar.periodsAround('month', 'Europe/Paris', i * 1000, nowMs));
  const first = ask(at('2027-02-02'));
  const calls = [jest.spyOn(DateTime, 'fromMillis'), jest.spyOn(IANAZone.prototype, 'offset')];

  expect(ask(at('2027-02-27'))).toEqual(first);
  for (const call of calls) expect(call).not.toHaveBeenCalled();

  calendar.periodsAround('month', 'Europe/Paris', 0, at('2027-03-02'));
  for (const call of calls) expect(call).toHaveBeenCalled();
});

it('throws for a time that no date has', () => {
  expect(() => calendar.periodsAround('day', 'UTC', 9e15, 0)).toThrow(RangeError);
});

it('knows the names of zones, and nothing else', () => {
  expect(
    ['UTC', 'utc', 'Asia/Kolkata', 'US/Pacific', 'Etc/GMT+5'].filter((name) => !isTimeZone(name)),
  ).toEqual([]);
  expect(['', 'Mars/Olympus', '+02:00', 'UTC+2', 'local', 'system', ' UTC'].filter(isTimeZone)).toEqual([]);
});

it('loads luxon only for a calendar', () => {
  const script = `
    const calendar = require(process.argv[1]);
    const isLoaded = () => Object.keys(require.cache).some((path) => path.includes('luxon'));
    calendar.isTimeZone('Europe/Paris');
    const before = isLoaded();
    calendar.loadCalendar().then(() => process.stdout.write([before, isLoaded()].join()));`;
  const paths = [require.resolve('../support/register.js'), require.resolve('../../src/core/calendar.ts')];

  expect(String(execFileSync(process.execPath, ['-r', paths[0], '-e', script, paths[1]]))).toBe('false,true');
});
