import { eventually } from '../support/eventually.js';
import { ask, forkNode } from './nodes.js';
import { BUDGET, connectTo, describeStores, inTime, remainingOf, startOn, TIMEOUT_MS } from './rig.js';

jest.setTimeout(120_000);

describeStores(
  ({ target, place }) => {
    /** This node spends one unit, and another stops in mid-batch with the same row locked. */
    async function freezeOtherNode(itsTimeoutMs: number) {
      // The generic dialect takes every batch as a transaction, as the others do only under contention.
      const shared = place();
      const locking = { ...shared, store: { ...shared.store, dialect: 'generic' } };
      const app = await startOn(await connectTo(shared), { clock: undefined });
      await app.service.consume('a', BUDGET);
      const { tableName } = shared.store as { tableName: string };
      const lockAll = () => app.dataSource!.query(`SELECT 1 FROM ${tableName} FOR UPDATE NOWAIT`);

      const node = forkNode();
      await ask(node, 'connect', locking, 0);
      await ask(node, 'start', itsTimeoutMs);
      await ask(node, 'freezeBeforeCommit');
      const itsAnswer = ask(node, 'check', 'consume', ['a'], BUDGET);
      await eventually(() => expect(lockAll()).rejects.toThrow(/lock/i));
      return { ...app, node, itsAnswer, lockAll };
    }

    it('has no lock left by a node that is killed in mid-batch, and none of its charges', async () => {
      // So patient that no timeout of its own can be what frees the row.
      const { node, service, lockAll } = await freezeOtherNode(300_000);

      node.kill('SIGKILL');

      await eventually(lockAll);
      expect(await service.consume('a', BUDGET)).toMatchObject({ remaining: 8, degraded: false });
    });

    it('answers in time while a frozen node holds a lock, and counts exactly when that wakes', async () => {
      const { node, service, itsAnswer } = await freezeOtherNode(300_000);

      for (let i = 0; i < 2; i++) {
        expect(await inTime(service.consume('a', BUDGET))).toMatchObject({ allowed: true, degraded: true });
      }

      node.kill('SIGCONT');
      expect(await itsAnswer).toMatchObject([{ remaining: 8, degraded: false }]);
      // The two that this node admitted alone reach the store once the row is free.
      await eventually(async () => expect(await remainingOf(service, 'a', BUDGET)).toBe(6));
    });

    const bound = target === 'postgres' ? 'by itself' : 'with idle_transaction_timeout set';

    it(`takes the lock from a node that stays frozen, ${bound}`, async () => {
      if (target === 'mariadb') {
        const { dataSource } = await connectTo(place());
        await dataSource!.query('SET GLOBAL idle_transaction_timeout = 4');
      }
      const { node, service, itsAnswer, lockAll } = await freezeOtherNode(TIMEOUT_MS);

      await eventually(lockAll);
      expect(await service.consume('a', BUDGET)).toMatchObject({ remaining: 8, degraded: false });

      // Its stale write is gone: the check is either made again from the new count, or left to onStoreError.
      node.kill('SIGCONT');
      const [{ degraded, remaining }] = await itsAnswer;
      expect(await remainingOf(service, 'a', BUDGET)).toBe(degraded ? 8 : 7);
      expect(remaining).toBe(degraded ? 9 : 7);
    });
  },
  ['postgres', 'mariadb'],
);
