import { readFileSync } from 'node:fs';
import { transformSync } from '@swc/core';
import * as library from 'nestjs-rate-limits';
import { storeContract } from 'nestjs-rate-limits/testing';
import { STORE_FEATURES } from '../../src/core/store.js';

/** The first example of the page, compiled as it stands. */
function loadDocumentedStore() {
  const page = readFileSync(`${__dirname}/../../docs/writing-a-store.md`, 'utf8');
  const { code } = transformSync(/```ts\n(.*?)```/s.exec(page)![1], {
    jsc: { target: 'es2022', parser: { syntax: 'typescript' } },
    module: { type: 'commonjs' },
  });
  const exports: any = {};
  new Function('exports', 'require', code)(exports, () => library);
  return exports.MyStore;
}

/** The page's `Database`, with one lock for all keys. */
function database() {
  const texts = new Map<string, string>();
  let queue: Promise<unknown> = Promise.resolve();
  return {
    withLocks: (_keys, work) => (queue = queue.then(work, work)),
    nowMs: async () => Date.now(),
    get: async (key) => texts.get(key),
    set: async (key, text) => void texts.set(key, text),
  };
}

const MyStore = loadDocumentedStore();

describe('the store in the manual', () => {
  for (const { name, run } of storeContract(() => new MyStore(database()))) {
    if (!name.startsWith('with ')) it(name, run);
  }

  it('has every feature once it declares them', async () => {
    const create = () => Object.assign(new MyStore(database()), { features: STORE_FEATURES });
    for (const { run } of storeContract(create)) await run();
  });
});
