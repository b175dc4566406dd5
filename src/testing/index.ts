export { ManualClock } from './manual-clock.js';
export { storeContract, type StoreContractCase } from './store-contract.js';
