import assert from 'node:assert/strict';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { RateLimitOpenTelemetryModule } from 'nestjs-rate-limits/opentelemetry';
import { RateLimitPrometheusModule } from 'nestjs-rate-limits/prometheus';
import { Registry } from 'prom-client';
import { assertStatuses, test, withApp } from './harness.js';
import { ShopController } from './shop.controller.js';

class OnDemandReader extends MetricReader {
  protected async onForceFlush(): Promise<void> {}
  protected async onShutdown(): Promise<void> {}
}

test('Prometheus and OpenTelemetry count a refusal', () => {
  const registry = new Registry();
  const reader = new OnDemandReader();
  const imports = [
    RateLimitPrometheusModule.forRoot({ registry }),
    RateLimitOpenTelemetryModule.forRoot({ meterProvider: new MeterProvider({ readers: [reader] }) }),
  ];
  return withApp({ imports, controllers: [ShopController] }, async (url) => {
    await assertStatuses(`${url}/products`, [200, 200, 429]);
    assert.match(
      await registry.metrics(),
      /^rate_limit_decisions_total{policy="default",outcome="refused"} 1$/m,
    );

    const [{ metrics }] = (await reader.collect()).resourceMetrics.scopeMetrics;
    const decisions = metrics.find(({ descriptor }) => descriptor.name === 'rate_limit.decisions');
    const refused = decisions?.dataPoints.find(
      ({ attributes }) => attributes.policy === 'default' && attributes.outcome === 'refused',
    );
    assert.equal(refused?.value, 1);
  });
});
