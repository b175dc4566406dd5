import { Controller, Get } from '@nestjs/common';
import { metrics } from '@opentelemetry/api';
import { PrometheusExporter, PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import { byHeader, RateLimit, type RateLimitModuleOptions } from 'nestjs-rate-limits';
import { RateLimitOpenTelemetryModule } from 'nestjs-rate-limits/opentelemetry';
import { RateLimitPrometheusModule } from 'nestjs-rate-limits/prometheus';
import { register, Registry } from 'prom-client';
import { CommandSkippedError } from '../../src/core/errors.js';
import { startApp, startService, statusesOf } from '../support/app.js';
import { eventually } from '../support/eventually.js';
import { describeWith } from '../support/servers/index.js';
import { connect } from '../support/stores.js';

@Controller()
class ItemsController {
  @Get('items/:id')
  @RateLimit(['default', { name: 'trial', maxRequests: 2, shadow: true, keyFunction: byHeader('X-Key') }])
  item() {}
}

function prometheus(registry = new Registry()) {
  return { module: RateLimitPrometheusModule.forRoot({ registry }), text: () => registry.metrics() };
}

function openTelemetry() {
  const reader = new PrometheusExporter({ preventServerStart: true });
  const meterProvider = new MeterProvider({ readers: [reader] });
  return {
    meterProvider,
    module: RateLimitOpenTelemetryModule.forRoot({ meterProvider }),
    text: async () => new PrometheusSerializer().serialize((await reader.collect()).resourceMetrics),
  };
}

/** Our series in a scrape, as `decisions_total default allowed`, with their values. */
function parse(text: string): Record<string, number> {
  const series = [...text.matchAll(/^rate_limit_(\w+)(.*) (\S+)$/gm)].map(([, name, labels, value]) => {
    const values = [...labels.matchAll(/(?:policy|outcome|le)="(.*?)"[,}]/g)].map(([, label]) => label);
    return [[name.replace('_seconds', ''), ...values].join(' '), Number(value)];
  });
  return Object.fromEntries(series);
}

describe.each([prometheus, openTelemetry])('%p', (library) => {
  async function start(options: RateLimitModuleOptions) {
    const { module, text } = library();
    const started = await startApp(options, { imports: [module], controllers: [ItemsController] });
    return { ...started, text, scrape: async () => parse(await text()) };
  }

  it('counts decisions by policy and outcome, with no key, address or URL', async () => {
    const { http, scrape, text } = await start({ maxRequests: 5 });
    expect(await scrape()).toMatchObject({ 'decisions_total default refused': 0, store_up: 1 });
    await statusesOf(8, (index) => http.get(`/items/item-${index}`).set('X-Key', 'secret'));
    const scraped = await scrape();
    expect(scraped).toMatchObject({
      'decisions_total default allowed': 5,
      'decisions_total default refused': 3,
      'decisions_total trial allowed': 2,
      'decisions_total trial shadow_refused': 3,
      'decisions_total trial refused': 0,
      'near_limit_decisions_total default': 2,
      'near_limit_decisions_total trial': 1,
      memory_budgets: 2,
    });
    expect(await scrape()).toEqual(scraped);
    expect(await text()).not.toMatch(/secret|127\.0\.0\.1|item-/);
  });

  it('counts a request once, whatever its limits and stages, and manual checks apart', async () => {
    const { http, service, scrape } = await start({ maxRequests: 3, afterGuards: true });
    await statusesOf(5, () => http.get('/items/1'));
    await service.consume('a');
    expect(await scrape()).toMatchObject({
      'requests_total allowed': 2,
      'requests_total shadow_refused': 1,
      'requests_total refused': 2,
      'requests_total unavailable': 0,
      'manual_checks_total allowed': 1,
    });
  });

  it('counts thresholds and waiters, and takes no unlimited budget for nearly spent', async () => {
    const policies = { plan: { maxRequests: 2, thresholds: [0.5, 1] }, metered: { maxRequests: Infinity } };
    const { service, scrape } = await start({ policies });
    await service.consume('a', ['plan', 'metered'], { cost: 2 });
    const leave = new AbortController();
    const waiter = service.consume('a', 'plan', { maxWaitMs: 120_000, signal: leave.signal }).catch(() => {});
    await eventually(async () => expect((await scrape()).waiting_checks).toBe(1));
    leave.abort();
    await waiter;
    expect(await scrape()).toMatchObject({
      waiting_checks: 0,
      'threshold_crossings_total plan': 2,
      'near_limit_decisions_total metered': 0,
    });
  });

  it('counts a lost lease', async () => {
    const { service, scrape, clock } = await start({
      policies: { jobs: { strategy: 'concurrency', leaseSeconds: 0.3 } },
    });
    await service.consume('a', 'jobs');
    clock.advance(1000);
    await eventually(async () => expect((await scrape())['lost_leases_total jobs']).toBe(1));
  });

  it('counts the checks that a store sheds, which is no outage', async () => {
    const execute = () => Promise.reject(new CommandSkippedError('overload', 'too busy'));
    const { service, scrape } = await start({ storage: { execute } });
    await service.consume('a');
    expect(await scrape()).toMatchObject({ shed_checks_total: 1, degraded_decisions_total: 1, store_up: 1 });
  });

  it('bounds the series that manual checks can name', async () => {
    const { service, scrape } = await start({});
    for (let i = 0; i < 1000; i++) await service.consume('a', { name: `tenant-${i}` });
    const scraped = await scrape();
    expect(Object.keys(scraped).filter((name) => /^decisions_total .* allowed$/.test(name))).toHaveLength(
      103,
    );
    expect(scraped['decisions_total (other) allowed']).toBe(900);
  });

  describeWith('redis', 'on a shared store', (server) => {
    it('reports its latency, and an outage', async () => {
      const { store, close } = await connect('ioredis', server().url);
      const policies = { strict: { onStoreError: 'deny' } } as const;
      const { service, scrape } = await start({ storage: store, storeTimeoutMs: 2000, policies });
      try {
        await service.consume('a');
        await service.consume('b');
        const healthy = await scrape();
        expect(healthy).toMatchObject({
          store_duration_count: 2,
          'store_duration_bucket 2.5': 2,
          store_up: 1,
        });
        expect(healthy.store_duration_sum).toBeGreaterThan(0);

        await server().freeze();
        await Promise.all([service.consume('a'), service.consume('a', 'strict')]);
        expect(await scrape()).toMatchObject({
          store_up: 0,
          pending_budgets: 1,
          degraded_decisions_total: 2,
          'decisions_total strict unavailable': 1,
          'decisions_total strict refused': 0,
        });
        await server().thaw();
        await eventually(async () =>
          expect(await scrape()).toMatchObject({ store_up: 1, pending_budgets: 0 }),
        );
      } finally {
        await server().thaw();
        await close();
      }
    });
  });
});

it("uses each library's global by default, and counts once for both", async () => {
  const { meterProvider, text } = openTelemetry();
  metrics.setGlobalMeterProvider(meterProvider);
  const imports = [RateLimitPrometheusModule.forRoot(), RateLimitOpenTelemetryModule.forRoot()];
  const { service } = await startService({}, { imports });
  metrics.disable();
  await service.consume('a');
  for (const scraped of [await register.metrics(), await text()])
    expect(parse(scraped)['decisions_total default allowed']).toBe(1);
});

it('takes a registry from a factory, and frees its names when the app closes', async () => {
  const registry = new Registry();
  const imports = [RateLimitPrometheusModule.forRootAsync({ useFactory: () => ({ registry }) })];
  const { module } = await startService({}, { imports });
  expect(registry.getMetricsAsArray()).toHaveLength(13);
  await module.close();
  expect(registry.getMetricsAsArray()).toEqual([]);
});

it.each([
  [{}, RateLimitPrometheusModule.forRoot({ registry: {} as any }), /Invalid registry.*prom-client Registry/],
  [{}, RateLimitOpenTelemetryModule.forRoot({ meter: {} } as any), /Unknown option meter.*meterProvider/],
  [null, RateLimitPrometheusModule.forRoot(), /Import RateLimitModule.forRoot/],
])('fails start-up with the fix (%#)', async (options, module, message) => {
  await expect(startService(options, { imports: [module] })).rejects.toThrow(message);
});
