import { ConfigurableModuleBuilder, type DynamicModule, Inject, Module } from '@nestjs/common';
import type { OnApplicationBootstrap } from '@nestjs/common';
import { type MeterProvider, metrics } from '@opentelemetry/api';
import { type Parser, parseOptions } from '../../core/options.js';
import { METRICS, STORE_LATENCY } from '../metrics.js';
import { DecisionCounter, DecisionCounterModule } from '../decision-counter.js';

/** The options of `RateLimitOpenTelemetryModule`. */
export interface RateLimitOpenTelemetryOptions {
  /** The provider to report through. Default: the global one, which must be set by the time the app has started. */
  meterProvider?: MeterProvider;
}

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<RateLimitOpenTelemetryOptions>().setClassMethodName('forRoot').build();

const meterProvider: Parser<MeterProvider> = (value, reject) =>
  typeof Object(value).getMeter === 'function' ? (value as MeterProvider) : reject('Use a MeterProvider.');

/** Reports the limiter's metrics through an OpenTelemetry meter provider. */
@Module({ imports: [DecisionCounterModule] })
export class RateLimitOpenTelemetryModule extends ConfigurableModuleClass implements OnApplicationBootstrap {
  private readonly options: RateLimitOpenTelemetryOptions;

  static override forRoot(options: RateLimitOpenTelemetryOptions = {}): DynamicModule {
    return super.forRoot(options);
  }

  /** @internal */
  constructor(
    @Inject(MODULE_OPTIONS_TOKEN) options: unknown,
    @Inject(DecisionCounter) private readonly counter: DecisionCounter,
  ) {
    super();
    this.options = parseOptions({ meterProvider }, options, 'RateLimitOpenTelemetryModule.forRoot()');
  }

  /**
   * Creates an instrument for each metric. They are never removed, so that the provider's last export after shutdown
   * has the final counts.
   */
  onApplicationBootstrap(): void {
    const meter = (this.options.meterProvider ?? metrics).getMeter('nestjs-rate-limits');
    for (const { name, description, kind, read } of METRICS) {
      const create = kind === 'counter' ? 'createObservableCounter' : 'createObservableGauge';
      meter[create](name, { description }).addCallback((result) => {
        for (const [value, attributes] of read(this.counter)) result.observe(value, attributes);
      });
    }

    const latency = meter.createHistogram(STORE_LATENCY.name, {
      description: STORE_LATENCY.description,
      unit: 's',
      advice: { explicitBucketBoundaries: STORE_LATENCY.bucketsSeconds },
    });
    this.counter.limiter.events.on('storeAnswered', (latencyMs) => latency.record(latencyMs / 1000));
  }
}
