import { describeSharedEngines } from '../support/engines.js';
import { startLimiter } from '../support/limiter.js';
import { itKeepsQuotas } from '../support/quota-cases.js';
import { connectTo } from './rig.js';

describeSharedEngines((place) => {
  itKeepsQuotas(async (options) => {
    const shared = place();
    const start = async () => {
      const storage = (await connectTo(shared)).store;
      return (await startLimiter({ ...options, storage, storeTimeoutMs: 30_000 })).limiter;
    };
    return [await start(), await start()];
  }, 1);
});
