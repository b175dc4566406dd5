import { notApplied } from '../../failures.js';
import { ConflictError } from '../../optimistic/conflicts.js';
import { wrongClient } from '../../wrong-client.js';
import type { SqlConnection, SqlDriver, SqlQueries, SqlRow, SqlValue } from '../driver.js';
import { checkDialect, SUPPORTED_DRIVERS } from './supported.js';

/** What the store needs of a `PrismaClient`. The client of a transaction has no `$connect`. */
export interface PrismaClientLike {
  $connect(): Promise<void>;
  $queryRawUnsafe(text: string, ...values: SqlValue[]): PromiseLike<unknown>;
  $executeRawUnsafe(text: string, ...values: SqlValue[]): PromiseLike<number>;
  $transaction(...parameters: never[]): unknown;
}

type RawClient = Pick<PrismaClientLike, '$queryRawUnsafe' | '$executeRawUnsafe'>;
type Transact = <T>(work: (client: RawClient) => Promise<T>, options: object) => Promise<T>;

const LOCATION = 'prismaDriver()';
/**
 * The store limits its own waits, and Prisma's 2 and 5 seconds would cut a longer `storeTimeoutMs` short. This is
 * the most that Prisma Accelerate allows.
 */
const TRANSACTION_TIMEOUTS = { maxWait: 15_000, timeout: 15_000 };
/**
 * Prisma borrows a connection for each statement. These are its codes for getting none, those of its adapters, and
 * that of the `mariadb` pool's timeout.
 */
const NO_CONNECTION: readonly unknown[] = [
  ...['P1000', 'P1001', 'P1002', 'P1011', 'P2024', 'P2037', 'ECONNREFUSED'],
  ...['DatabaseNotReachable', 'TlsConnectionError', 'TooManyConnections', '57P03', '45028'],
];

/** Lets `SqlStore` send its statements through a `PrismaClient`, whose database speaks `dialect`. */
export function prismaDriver(prisma: PrismaClientLike, dialect: SqlDriver['dialect']): SqlDriver {
  if (typeof prisma?.$connect !== 'function')
    throw wrongClient(
      'prisma',
      prisma,
      LOCATION,
      `Pass a PrismaClient, not a transaction. ${SUPPORTED_DRIVERS}`,
    );
  checkDialect(dialect, LOCATION);
  const transact = prisma.$transaction.bind(prisma) as Transact;
  const connection: SqlConnection = {
    ...(dialect === 'sqlite' ? queriesInTurn(transact) : queriesOf(prisma)),
    transaction(work, isolation) {
      const isolationLevel = isolation === 'SERIALIZABLE' ? 'Serializable' : 'ReadCommitted';
      return transact((client) => work(queriesOf(client)), { ...TRANSACTION_TIMEOUTS, isolationLevel }).catch(
        rethrowConflict,
      );
    },
    release: () => undefined,
  };
  return {
    dialect,
    connect: async () => connection,
    migrationAdvice:
      "Add the RateLimit model from docs/storage.md in this package's repository to schema.prisma and run prisma migrate",
  };
}

function queriesOf(client: RawClient): SqlQueries {
  return {
    select: async (text, values = []) =>
      (await client.$queryRawUnsafe(text, ...values).then(undefined, rethrow)) as SqlRow[],
    execute: async (text, values = []) => client.$executeRawUnsafe(text, ...values).then(undefined, rethrow),
  };
}

/**
 * On SQLite Prisma has one connection, where a bare statement would join the app's open transaction. One in a
 * transaction of its own waits its turn. That commits even after an error, since the app's may have joined it.
 */
function queriesInTurn(transact: Transact): SqlQueries {
  async function inTurn<T>(send: (queries: SqlQueries) => Promise<T>): Promise<T> {
    const [result] = await transact(
      (client) => Promise.allSettled([send(queriesOf(client))]),
      TRANSACTION_TIMEOUTS,
    );
    if (result.status === 'rejected') throw result.reason;
    return result.value;
  }
  return {
    select: (text, values) => inTurn((queries) => queries.select(text, values)),
    execute: (text, values) => inTurn((queries) => queries.execute(text, values)),
  };
}

/** A commit that lost to another transaction has Prisma's code, or its adapter's, in place of the server's. */
function rethrowConflict(error: unknown): never {
  const { code, cause, message } = Object(error);
  const isConflict = code === 'P2034' || cause?.kind === 'TransactionWriteConflict';
  throw isConflict ? new ConflictError(message, { cause: error }) : error;
}

/** Prisma's error has a code of its own, and the server's inside. */
function rethrow(error: unknown): never {
  const { meta, code: prismaCode, errorCode } = Object(error);
  const {
    kind,
    originalCode: code = meta?.code,
    originalMessage: message = meta?.message,
  } = Object(meta?.driverAdapterError?.cause);
  if ([prismaCode, errorCode, kind, code].some((each) => NO_CONNECTION.includes(each)))
    throw notApplied(error);
  throw code ? Object.assign(new Error(message, { cause: error }), { code, errno: Number(code) }) : error;
}
