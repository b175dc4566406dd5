import { hostname } from 'node:os';
import { Inject, Injectable } from '@nestjs/common';
import { digest } from '../../core/digest.js';
import { ActiveBlocks } from './budgets/active-blocks.js';
import { addUp } from './figures/add-up.js';
import { SharedFigures } from './figures/shared-figures.js';
import { TrafficRecorder } from './figures/traffic-recorder.js';
import { LimiterPort } from './limiter-port.js';
import { OverrideActions } from './override-actions.js';
import { RouteList } from './route-list.js';
import type { Overview } from './views.js';

/** Builds the `Overview` that the page polls for: traffic, blocks, overrides and the store's health. */
@Injectable()
export class Overviews {
  constructor(
    @Inject(LimiterPort) private readonly limiter: LimiterPort,
    @Inject(TrafficRecorder) private readonly traffic: TrafficRecorder,
    @Inject(SharedFigures) private readonly figures: SharedFigures,
    @Inject(ActiveBlocks) private readonly blocks: ActiveBlocks,
    @Inject(OverrideActions) private readonly overrides: OverrideActions,
    @Inject(RouteList) private readonly routes: RouteList,
  ) {}

  async current(): Promise<Overview> {
    const figures = await this.figures.all();
    const nowMs = figures.traffic[0].atMs;
    return {
      nowMs,
      process: `${hostname()}, pid ${process.pid}`,
      sharing: figures.sharing,
      enabled: this.limiter.settings.enabled,
      ...addUp(figures.traffic, nowMs, figures.isRunning),
      blocks: await this.blocks.list(figures),
      overrides: this.overrides.list(),
      routesVersion: digest(JSON.stringify(this.routes.all(figures))),
      store: this.traffic.store.view(),
    };
  }
}
