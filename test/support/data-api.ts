import { DataSource } from 'typeorm';

/**
 * TypeORM's Aurora driver on a real server. In place of the Data API is a client that behaves as
 * typeorm-aurora-data-api-driver does: no connection, transactions by calls, and errors as text alone.
 */
export function openDataApi(server: DataSource, options: object): Promise<DataSource> {
  class Client {
    private runner = undefined as ReturnType<DataSource['createQueryRunner']> | undefined;

    async query(sql: string, parameters?: unknown[]) {
      if (sql.includes(';')) throw new Error("Multistatements aren't supported.");
      if (sql.length > 65_536) throw new Error('The sql must have length less than or equal to 65536.');
      const runner = this.runner ?? server.createQueryRunner();
      try {
        const { records, affected } = await runner.query(sql, parameters, true);
        return /^\s*SELECT/.test(sql)
          ? Object.assign(records, { records })
          : { numberOfRecordsUpdated: affected };
      } catch (error) {
        // eslint-disable-next-line preserve-caught-error
        throw new Error((error as Error).message);
      } finally {
        if (!this.runner) await runner.release();
      }
    }

    startTransaction = () => (this.runner = server.createQueryRunner()).startTransaction();
    commitTransaction = () => this.runner!.commitTransaction().finally(() => this.end());
    rollbackTransaction = () => this.runner!.rollbackTransaction().finally(() => this.end());

    private async end() {
      await this.runner!.release();
      this.runner = undefined;
    }
  }

  const type = server.options.type === 'postgres' ? 'aurora-postgres' : 'aurora-mysql';
  const driver = Object.assign(Client, { pg: Client });
  return new DataSource({ type, driver, database: server.driver.database, ...options } as never).initialize();
}
