import { ConfigurableModuleBuilder, type DynamicModule, Inject, Module } from '@nestjs/common';
import type { OnApplicationShutdown, OnModuleInit } from '@nestjs/common';
import { Counter, Gauge, Histogram, register, type Registry } from 'prom-client';
import { type Parser, parseOptions } from '../../core/options.js';
import { type Metric, METRICS, STORE_LATENCY } from '../metrics.js';
import { DecisionCounter, DecisionCounterModule } from '../decision-counter.js';

/** The options of `RateLimitPrometheusModule`. */
export interface RateLimitPrometheusOptions {
  /** The `Registry` that the app serves. Default: prom-client's global `register`. */
  registry?: Pick<Registry, 'registerMetric' | 'removeSingleMetric'>;
}

const { ConfigurableModuleClass, MODULE_OPTIONS_TOKEN } =
  new ConfigurableModuleBuilder<RateLimitPrometheusOptions>().setClassMethodName('forRoot').build();

const registry: Parser<Registry> = (value, reject) =>
  typeof Object(value).registerMetric === 'function'
    ? (value as Registry)
    : reject('Use a prom-client Registry.');

/** Adds the limiter's metrics to a prom-client registry. Serving the registry is up to the app. */
@Module({ imports: [DecisionCounterModule] })
export class RateLimitPrometheusModule
  extends ConfigurableModuleClass
  implements OnModuleInit, OnApplicationShutdown
{
  private readonly registry: Registry;
  private readonly names: string[] = [];

  static override forRoot(options: RateLimitPrometheusOptions = {}): DynamicModule {
    return super.forRoot(options);
  }

  /** @internal */
  constructor(
    @Inject(MODULE_OPTIONS_TOKEN) options: unknown,
    @Inject(DecisionCounter) private readonly counter: DecisionCounter,
  ) {
    super();
    const location = 'RateLimitPrometheusModule.forRoot()';
    this.registry =
      parseOptions<{ registry: Registry }>({ registry }, options, location).registry ?? register;
  }

  onModuleInit(): void {
    METRICS.forEach((metric) => this.add(metric));
    const latency = new Histogram({
      ...this.metricConfig(STORE_LATENCY, '_seconds'),
      buckets: STORE_LATENCY.bucketsSeconds,
    });
    this.counter.limiter.events.on('storeAnswered', (latencyMs) => latency.observe(latencyMs / 1000));
  }

  /**
   * Removes this module's metrics from the registry. A registry can outlive the app, as in a test suite, and would
   * throw if the next app registered the same names.
   */
  onApplicationShutdown(): void {
    for (const name of this.names) this.registry.removeSingleMetric(name);
  }

  private add(metric: Metric): void {
    const collect = (): void => {
      series.reset();
      for (const [value, labels] of metric.read(this.counter)) series.inc(labels, value);
    };
    const [Series, suffix] = metric.kind === 'counter' ? [Counter, '_total'] : [Gauge, ''];
    const series: Counter = new Series({
      ...this.metricConfig(metric, suffix),
      labelNames: metric.labelNames,
      collect,
    });
  }

  private metricConfig(metric: Pick<Metric, 'name' | 'description'>, suffix: string) {
    const name = metric.name.replaceAll('.', '_') + suffix;
    this.names.push(name);
    return { name, help: metric.description, registers: [this.registry] };
  }
}
