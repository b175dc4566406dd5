import { readFileSync } from 'node:fs';
import { UnreadableBudgetError } from '../../src/core/errors.js';
import { emptyState } from '../../src/core/state.js';
import { parseState, serializeState } from '../../src/stores/state-codec.js';
import { applyCommand } from '../../src/strategies/apply-command.js';

const fixtures = JSON.parse(readFileSync(`${__dirname}/../fixtures/format-2/states.json`, 'utf8'));

describe.each(Object.entries<any>(fixtures))('format 2, with %s', (_, { text, state }) => {
  it('is read and written as the fixture has it', () => {
    expect(parseState(text)).toEqual(state);
    expect(serializeState(state)).toBe(text);
  });

  it('is copied with nothing shared that a command changes', () => {
    const original = parseState(text);
    const copy = JSON.parse(JSON.stringify(original));
    expect(copy).toEqual(state);
    for (const array of [copy.log, copy.leases]) array?.fill(0);
    expect(original).toEqual(state);
  });
});

it.each([
  ['a debt', { strategy: 'tokenBucket', cost: 3000 }, '[1,3000,180000,0,120000]'],
  ['a total past 2^31', { strategy: 'fixedWindow', cost: 2 ** 40 }, '[1,1099511627776,60000,0,0]'],
  ['a log', { strategy: 'slidingWindow', cost: 3000 }, '[1,3000,60000,0,0,60000,-3000]'],
])('writes %s that `spend` left in format 1, which every node reads', (_, terms, text) => {
  const state = emptyState();
  const charge: any = { limit: 1000, windowMs: 60_000, lapsesAtMs: 0, ...terms };
  applyCommand({ kind: 'spend', charges: [charge], nowMs: 0, abandoned: false }, [state], 0);

  expect(serializeState(state)).toBe(text);
});

it.each([
  ['[3,0,0,0,0]', "format 3, newer than this release's 2"],
  ['[]', 'no format version'],
  ...[
    ...[
      '',
      '{}',
      '[1,0,0,0]',
      '[1,-1,0,0,0]',
      '[1,0.5,0,0,0]',
      '[1,"1",0,0,0]',
      '[1,2,0,0,0,5]',
      '[1,1,0,0,0,0]',
    ],
    ...[
      '[2,0,0,0,0]',
      '[2,0,0,0,0,-1,0,0]',
      '[2,0,0,0,0,0,0,1,7,1]',
      '[2,0,0,0,0,0,0,1,7,-1,5]',
      '[2,0,0,0,0,0,0,1e15]',
    ],
  ].map((text) => [text, 'not a list of counts and times']),
])('refuses %s', (text, message) => {
  expect(() => parseState(text)).toThrow(UnreadableBudgetError);
  expect(() => parseState(text)).toThrow(message);
});
