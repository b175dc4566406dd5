import { notApplied } from '../../failures.js';
import { ConflictError } from '../../optimistic/conflicts.js';
import { wrongClient } from '../../wrong-client.js';
import type { SqlConnection, SqlDriver, SqlQueries, SqlRow, SqlValue } from '../driver.js';
import { checkDialect, SUPPORTED_DRIVERS } from './supported.js';

/**
 * The methods that the store needs of a `PrismaClient`. `$connect` rules out a transaction's client, which lacks it.
 */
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
 * Prisma's timeouts for our transactions. Its defaults of 2 and 5 seconds would cut a longer `storeTimeoutMs` short,
 * and 15 is the most that Prisma Accelerate allows.
 */
const TRANSACTION_TIMEOUTS = { maxWait: 15_000, timeout: 15_000 };
/**
 * The error codes which mean that Prisma got no connection, so that the statement was never sent. They come from
 * Prisma, its adapters, and the `mariadb` pool's timeout.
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
 * Runs each statement in its own Prisma transaction, for SQLite. Prisma has one connection there, on which a bare
 * statement would join the app's open transaction. Ours commits even after an error, because a bare statement of the
 * app's may have joined it.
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

/** Rethrows an error, as a `ConflictError` if it has Prisma's or its adapter's code for a write conflict. */
function rethrowConflict(error: unknown): never {
  const { code, cause, message } = Object(error);
  const isConflict = code === 'P2034' || cause?.kind === 'TransactionWriteConflict';
  throw isConflict ? new ConflictError(message, { cause: error }) : error;
}

/**
 * Rethrows a Prisma error with the server's own code, which Prisma nests inside, or as not applied if it had no
 * connection.
 */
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
