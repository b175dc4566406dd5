import type { ChildProcess } from 'node:child_process';
import { describeSharedEngines } from '../support/engines.js';
import { startLimiter } from '../support/limiter.js';
import { ask, forkLimiter } from './nodes.js';
import { connectTo, times } from './rig.js';

const CAP = 1500;
const LIMIT = { strategy: 'fixedWindow', maxRequests: CAP, windowSeconds: 86_400, prefetch: 50 } as const;
const OPTIONS = { policies: { roomy: LIMIT, cap: LIMIT }, storeTimeoutMs: 30_000 };

let nodes: ChildProcess[] | undefined;
const sum = (amounts: number[]) => amounts.reduce((total, amount) => total + amount, 0);

jest.setTimeout(180_000);

describeSharedEngines((place) => {
  it('admits no more than the cap from three processes that prefetch, and leaves the store exact', async () => {
    const shared = place();
    nodes ??= times(3, () => forkLimiter());
    const askAll = (step: Parameters<typeof ask>[1], ...args: unknown[]) =>
      Promise.all(nodes!.map((node) => ask(node, step, ...args)));
    await askAll('open', shared, OPTIONS);

    const atCap = sum(await askAll('takeUpTo', CAP + 1, 'cap'));
    // These stop far from the cap, so each process closes with unused units.
    const belowCap = sum(await askAll('takeUpTo', 203, 'roomy'));
    const reports = await askAll('report');
    await askAll('close');

    expect(atCap).toBeLessThanOrEqual(CAP);
    // The last process was refused while each of the others held one lot at most.
    expect(atCap).toBeGreaterThanOrEqual(CAP - 2 * LIMIT.prefetch);
    expect(belowCap).toBe(3 * 203);
    expect(reports.map(({ degraded }) => degraded)).toEqual([0, 0, 0]);
    expect(sum(reports.map(({ sent }) => sent.consume))).toBeLessThan(atCap + belowCap);
    const storage = (await connectTo(shared)).store;
    const { limiter } = await startLimiter({ ...OPTIONS, storage, clock: undefined });
    const { limits } = await limiter.peek('a', ['cap', 'roomy']).finally(() => limiter.close());
    expect(limits).toMatchObject([{ used: atCap }, { used: belowCap }]);
  });
});
