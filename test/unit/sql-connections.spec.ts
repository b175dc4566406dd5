import { Connections } from '../../src/stores/sql/connections.js';
import { postgres } from '../../src/stores/sql/dialects/postgres.js';

const TICK_MS = 1000;
const SPELLING = { table: 't', quote: String, placeholder: String };

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

/** Three pieces of work, on a server that never answers. */
function startHanging() {
  const hang = () => new Promise<never>(() => {});
  const connect = jest.fn(async () => ({ select: hang, execute: hang, release() {}, destroy() {} }));
  const connections = new Connections({ connect });
  connections.startWatchdog(TICK_MS);
  const errors: string[] = [];
  for (let i = 0; i < 3; i++) {
    connections
      .run(postgres.engine, SPELLING, (session) => session.select('SELECT 1'))
      .catch(({ message }) => errors.push(message));
  }
  return { connections, connect, errors };
}

it('borrows two connections, gives both up together, and then lets the third piece of work have one', async () => {
  const { connect, errors } = startHanging();

  await jest.advanceTimersByTimeAsync(2 * TICK_MS);
  expect([connect.mock.calls.length, errors.length]).toEqual([2, 0]);
  await jest.advanceTimersByTimeAsync(TICK_MS);
  expect([connect.mock.calls.length, errors.length]).toEqual([3, 2]);
});

it('borrows none for work that is still waiting when it closes', async () => {
  const { connections, connect, errors } = startHanging();
  await jest.advanceTimersByTimeAsync(0);

  connections.close();
  await jest.advanceTimersByTimeAsync(0);

  expect(connect).toHaveBeenCalledTimes(2);
  expect(errors.toSorted()).toEqual([
    ...Array(2).fill('the database stopped answering'),
    'the store has closed',
  ]);
});
