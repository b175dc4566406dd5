import { randomBytes } from 'node:crypto';
import { Inject, Injectable, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { digest } from '../../../core/digest.js';
import { describeError } from '../../../core/errors.js';
import type { RecordStore } from '../../../core/records.js';
import { Timers } from '../../../core/timers.js';
import { LimiterPort } from '../limiter-port.js';
import type { Overview } from '../views.js';
import { BlockRecorder } from './block-recorder.js';
import { decodeRecord, encodeRecord, type FiguresRecord } from './figures-record.js';
import type { BlockFigures, TrafficFigures } from './figures.js';
import { HOUR_MINUTES, MINUTE_MS } from './minute-counts.js';
import { TrafficRecorder } from './traffic-recorder.js';

/** The injection token of the dashboard's `shared` option. */
export const IS_SHARED = Symbol('IsShared');

const PUBLISH_MS = 3000;
/** A process that has not published for this long has stopped. */
const SILENCE_MS = 5 * PUBLISH_MS;
const TURNS_PER_BLOCK_CHECK = 20;
const READ_REUSED_MS = 1000;
const HOUR_MS = HOUR_MINUTES * MINUTE_MS;
const LONGEST_LIST = 512;

/** The figures of every process. In each list this process comes first, and then the others as they last published. */
export interface AllFigures {
  readonly traffic: readonly TrafficFigures[];
  readonly blocks: readonly BlockFigures[];
  readonly sharing: Overview['sharing'];
  readonly isRunning: (figures: TrafficFigures) => boolean;
}

/** With `shared: true`, publishes this process's figures to the store, and reads those of the others. */
@Injectable()
export class SharedFigures implements OnApplicationBootstrap, OnModuleDestroy {
  private readonly records: RecordStore | undefined;
  private readonly process = randomBytes(8).toString('hex');
  private readonly timers = new Timers();
  private timer: NodeJS.Timeout | undefined;
  private isClosed = false;
  private turn = 0;
  private publishedBlocks = '';
  private isPublishingFailing = false;

  private others: { readonly records: readonly FiguresRecord[]; readonly readAtMs: number } = {
    records: [],
    readAtMs: 0,
  };
  private reading: Promise<boolean> | undefined;

  constructor(
    @Inject(IS_SHARED) isShared: boolean,
    @Inject(LimiterPort) private readonly limiter: LimiterPort,
    @Inject(TrafficRecorder) private readonly traffic: TrafficRecorder,
    @Inject(BlockRecorder) private readonly blocks: BlockRecorder,
  ) {
    // Share nothing if budgets are in memory, as in an app's tests, because no other process could read it.
    if (!isShared || !limiter.store.isShared) return;
    this.records = limiter.records;
    if (!this.records)
      throw limiter.offer.lackOf('records', 'shared: true in RateLimitDashboardModule.forRoot()');
  }

  onApplicationBootstrap(): void {
    if (this.records) void this.publishNext();
  }

  /**
   * Stops the timer and publishes the final figures. The limiter's shutdown waits for that, up to its store timeout.
   */
  onModuleDestroy(): void {
    if (!this.records) return;
    this.isClosed = true;
    clearTimeout(this.timer);
    this.limiter.finishBeforeClosing(
      this.attempt(() => Promise.all([this.publishBlocks(), this.publishTraffic()])),
    );
  }

  async all(): Promise<AllFigures> {
    const sharing = !this.records ? 'off' : (await (this.reading ??= this.read())) ? 'on' : 'failing';
    const { records, readAtMs } = this.others;
    const own = this.traffic.figures();
    const traffic = records.flatMap(({ traffic }) =>
      traffic && own.atMs - traffic.atMs < HOUR_MS ? traffic : [],
    );
    return {
      traffic: [own, ...traffic],
      blocks: [this.blocks.figures(), ...records.flatMap(({ blocks }) => blocks ?? [])],
      sharing,
      isRunning: (figures) => figures === own || (!figures.isFinal && readAtMs - figures.atMs < SILENCE_MS),
    };
  }

  /**
   * Reads the other processes' figures into `others`, and resolves to whether that worked. On failure the old ones
   * stay.
   */
  private async read(): Promise<boolean> {
    try {
      const texts = await this.records!.list('figures');
      const records = texts
        .flatMap((text) => decodeRecord(text) ?? [])
        .filter(({ process }) => process !== this.process);
      this.others = { records, readAtMs: this.limiter.now() };
      return true;
    } catch {
      return false;
    } finally {
      this.timers.after(READ_REUSED_MS, () => (this.reading = undefined));
    }
  }

  /**
   * Publishes one record and schedules the next call. On odd turns it writes the blocks, if they have changed.
   * Otherwise it writes the traffic.
   */
  private async publishNext(): Promise<void> {
    const turn = this.turn++;
    await this.attempt(async () => {
      if (turn % TURNS_PER_BLOCK_CHECK === 0) await this.blocks.forgetLifted();
      if (turn % 2 === 0 || !(await this.publishBlocks())) await this.publishTraffic();
    });
    if (!this.isClosed) this.timer = this.timers.after(PUBLISH_MS, () => void this.publishNext());
  }

  private async attempt(publish: () => Promise<unknown>): Promise<void> {
    try {
      await publish();
      this.isPublishingFailing = false;
    } catch (error) {
      // Warn of the first failure in a row, unless the store is down: the limiter has logged that already.
      if (!this.isPublishingFailing && !this.limiter.store.outage)
        this.limiter.events.emit(
          'warning',
          `Could not publish the dashboard's figures: ${describeError(error)}`,
        );
      this.isPublishingFailing = true;
    }
  }

  private publishTraffic(): Promise<void> {
    const text = encodeRecord(this.process, LONGEST_LIST, (longestList) => ({
      traffic: { ...this.traffic.figures(longestList), isFinal: this.isClosed },
    }));
    return this.put('traffic', text, this.limiter.now() + HOUR_MS);
  }

  /** Writes this process's blocks to the store if they have changed, and resolves to whether they had. */
  private async publishBlocks(): Promise<boolean> {
    const { blocks } = this.blocks.figures();
    const text =
      blocks.length === 0
        ? ''
        : encodeRecord(this.process, LONGEST_LIST, (longest) => ({ blocks: this.blocks.figures(longest) }));
    if (text === this.publishedBlocks) return false;
    if (text) await this.put('blocks', text, Math.max(...blocks.map(({ endsAtMs }) => endsAtMs)));
    else await this.records!.remove('figures', digest(this.process, 'blocks'));
    this.publishedBlocks = text;
    return true;
  }

  private put(kind: 'traffic' | 'blocks', text: string, expiresAtMs: number): Promise<void> {
    return this.records!.put('figures', { id: digest(this.process, kind), text, expiresAtMs });
  }
}
