import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { transformSync } from '@swc/core';
import { transform } from '../../jest.config.js';

const [[, { jsc }]] = Object.values<any>(transform);

/** Runs the first example under a heading of the manual, with values for what it declares, and gives its exports. */
export function exampleOf(page: string, heading: string, declared: object = {}, load: any = require): any {
  const text = readFileSync(join(__dirname, '../../docs', page), 'utf8');
  const [, source] = /```ts\n(.*?)```/s.exec(text.split(`# ${heading}\n`)[1])!;
  const { code } = transformSync(source, { jsc, module: { type: 'commonjs' } });
  const scope = { exports: {}, require: load, ...declared };
  new Function(...Object.keys(scope), code)(...Object.values(scope));
  return scope.exports;
}
