import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from '@swc/core';
import { transform } from '../../jest.config.js';

const [[, SWC_OPTIONS]] = Object.values<any>(transform);

/** Runs the example under a heading of the manual, with values for what it declares, and gives its exports. */
export function recipe(heading: string, declared: Record<string, unknown> = {}, page = 'recipes'): any {
  const text = readFileSync(join(__dirname, `../../docs/${page}.md`), 'utf8');
  const [, source] = /```ts\n(.*?)```/s.exec(text.split(`## ${heading}\n`)[1])!;
  const { code } = transformSync(source, { ...SWC_OPTIONS, module: { type: 'commonjs' } });
  const scope = { exports: {}, require, ...declared };
  new Function(...Object.keys(scope), code)(...Object.values(scope));
  return scope.exports;
}
