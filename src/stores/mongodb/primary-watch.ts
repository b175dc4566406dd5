import type { EventEmitter } from 'node:events';
import type { MongoDatabase } from './client.js';

const EVENT = 'topologyDescriptionChanged';

interface TopologyChange {
  readonly newDescription: { readonly servers: ReadonlyMap<string, { readonly isWritable: boolean }> };
}

/**
 * Tracks whether the driver currently knows of a writable server. Its errors cannot tell: a write that was never sent
 * fails in the same way as one that lost its reply and then found no server for the retry.
 */
export class PrimaryWatch {
  isMissing = false;
  private readonly client: EventEmitter | undefined;

  constructor(db: MongoDatabase) {
    this.client = (db as { client?: EventEmitter }).client;
    this.client?.on(EVENT, this.onChange);
  }

  stop(): void {
    this.client?.off(EVENT, this.onChange);
  }

  private readonly onChange = ({ newDescription }: TopologyChange): void => {
    this.isMissing = ![...newDescription.servers.values()].some(({ isWritable }) => isWritable);
  };
}
