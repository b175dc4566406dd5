// What the package adds to an app's start, each time in a new process.
import { startWorker } from '../processes.mjs';
import { figure, median, shown } from '../rows.mjs';

export const LOADING_CASE = {
  name: 'loading',
  needs: ['memory'],
  async run({ rounds }) {
    const samples = [];
    for (let round = 0; round < 3 * rounds; round++) {
      const { call, stop } = await startWorker('loading', {});
      samples.push(await call('time'));
      await stop();
    }
    const shares = samples.map(({ oursMs, nestMs }) => (100 * oursMs) / nestMs);
    const typical = (field) => `${shown(median(samples.map((sample) => sample[field])), 2)} ms`;
    return [
      {
        table: 'loading',
        label: 'Importing the package / importing @nestjs/core',
        target: { atMost: 10 },
        figures: { value: figure(shares, '%') },
        beside: `${typical('oursMs')} / ${typical('nestMs')}`,
      },
    ];
  },
};
