import { CommandSkippedError, type RateLimitStore, type StoreCommand } from 'nestjs-rate-limits/limiter';

/** A charge of a caller's command that the store neither confirmed nor reported as not applied. */
export interface Unanswered {
  kind: string;
  policy: string;
  client: string;
  cost: number;
  /** Tells the charges of one command from those of another. */
  command: number;
  error?: string;
}

/** The backlog's size, as the gauge reports it. It takes a limiter or the service. */
export const pendingBudgetsOf = (checks: object): number => (checks as any).limiter.ledger.pendingBudgets;

/** A probe has a scope of its own, and the write-back sends a marker with each cost. */
function senderOf({ charges }: StoreCommand): 'probe' | 'write-back' | 'caller' {
  if (charges.some(({ scope }) => scope.includes('marker'))) return 'write-back';
  return charges[0].scope.includes('probe') ? 'probe' : 'caller';
}

/** Wraps a store's `execute`, to count what it is sent and to find the callers' writes that it never answers. */
export function watchCommands(store: RateLimitStore) {
  const execute = store.execute.bind(store);
  const sent: Record<string, number> = {};
  const failed: Record<string, number> = {};
  const open = new Map<StoreCommand, string | undefined>();

  store.execute = async (command) => {
    const sender = senderOf(command);
    const name = sender === 'caller' ? command.kind : sender;
    sent[name] = (sent[name] ?? 0) + 1;
    const isWatched = sender === 'caller' && command.kind !== 'peek';
    if (isWatched) open.set(command, undefined);
    try {
      const result = await execute(command);
      open.delete(command);
      return result;
    } catch (error) {
      const failure = `${name}: ${error}`;
      failed[failure] = (failed[failure] ?? 0) + 1;
      // A failure to connect was never on the wire, so it may explain no drift.
      if (error instanceof CommandSkippedError || /ECONNREFUSED/.test(String(error))) open.delete(command);
      else if (isWatched) open.set(command, String(error));
      throw error;
    }
  };

  const unanswered = (): Unanswered[] =>
    [...open].flatMap(([{ kind, charges }, error], command) =>
      charges.map(({ policy, client, cost }: any) => ({
        kind,
        policy: policy.name,
        client,
        cost,
        command,
        error,
      })),
    );
  return { sent, failed, unanswered };
}
