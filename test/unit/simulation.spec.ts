import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';

it('keeps the promises of outages and of prefetch in 2,000 simulated runs', async () => {
  const files = ['-r', join(__dirname, '../support/register.js'), join(__dirname, '../simulation/run.ts')];
  // In a process of its own, because it replaces the clocks. A failure prints its shortest trace.
  const { stdout } = await promisify(execFile)(process.execPath, [...files, '--runs', '2000']).catch(
    (e) => e,
  );
  expect(stdout).toMatch(/^\{/);

  const tally = JSON.parse(stdout);
  expect(tally).toMatchObject({ runs: 2000, failed: 0 });
  expect(tally.degraded).toBeGreaterThan(2000);
  expect(tally.withoutCall).toBeGreaterThan(100);
  expect(tally.exactBudgets / tally.budgets).toBeGreaterThan(0.7);
}, 180_000);
