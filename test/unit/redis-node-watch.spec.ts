import { performance } from 'node:perf_hooks';
import { NodeWatch } from '../../src/stores/redis/cluster/node-watch.js';
import { context } from '../support/redis-commands.js';

let nowMs = 0;
beforeEach(() => jest.spyOn(performance, 'now').mockImplementation(() => ++nowMs));
afterEach(() => jest.restoreAllMocks());

/** A key is the name of its node. `call` gives the way to end that call, with an error or without. */
function setUp() {
  const lost: string[] = [];
  let settle;
  const run = () =>
    new Promise((resolve, reject) => (settle = (error) => (error ? reject(error) : resolve([]))));
  const client = { isCluster: true, nodeOf: (key) => key, run };
  const watch = new NodeWatch(client, { keyPrefix: '', context: context(1000) }, (node) => lost.push(node));
  function call(node: string) {
    const answer = watch.run({ source: '', sha: '' }, [node], '').catch(() => {});
    const end = settle;
    return (error?: Error) => (end(error), answer);
  }
  const othersAnswer = async () => {
    for (let i = 0; i < 3; i++) await call('other')();
  };
  return { watch, lost, call, othersAnswer };
}

describe('a node of a Redis cluster', () => {
  it('is lost, once, after half the timeout in silence while others answer, and back when it answers', async () => {
    const { watch, lost, call, othersAnswer } = setUp();
    const answer = call('a');
    nowMs += 450;
    await othersAnswer();
    expect(lost).toEqual([]);
    nowMs += 50;
    await othersAnswer();
    expect([lost, watch.isLost('a')]).toEqual([['a'], true]);
    await answer();
    expect(watch.isLost('a')).toBe(false);
  });

  it('is not lost for an answer that a stalled process reads after those of later calls', async () => {
    const { lost, call } = setUp();
    const first = call('a');
    nowMs += 5000;
    for (const answer of [call('other'), call('other'), first]) await answer();
    expect(lost).toEqual([]);
  });

  it.each([
    ['is lost at once after a failed call', 'a', 'The socket closed', ['a']],
    ['is not lost for a slot that moves', 'a', 'TRYAGAIN Multiple keys request', []],
    ['is not lost before the client knows it', '', 'The socket closed', []],
  ])('%s', async (_, node, message, expected) => {
    const { lost, call, othersAnswer } = setUp();
    await call(node)(new Error(message));
    await othersAnswer();
    expect(lost).toEqual(expected);
  });
});
