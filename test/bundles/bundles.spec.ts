import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { transformFileSync } from '@swc/core';
import { peerDependenciesMeta } from '../../package.json';
import { describeNeeding } from '../support/left-out.js';
import { run } from '../support/servers/recipe.js';

const ROOT = join(__dirname, '../..');
const MODULES = join(ROOT, 'node_modules');
const SLOW_MS = 300_000;

const folders: string[] = [];
afterAll(() => folders.forEach((folder) => rmSync(folder, { recursive: true })));

/** A compiled app with the built package installed, beside every package of this project but `missing`. */
function installApp(type: 'commonjs' | 'es6', missing: string[]): string {
  const folder = mkdtempSync(join(tmpdir(), 'rate-limits-bundle-'));
  folders.push(folder);
  const nest = readdirSync(join(MODULES, '@nestjs')).map((name) => `@nestjs/${name}`);
  const others = readdirSync(MODULES).filter((name) => name !== '@nestjs');
  for (const name of [...nest, ...others].filter((name) => !missing.includes(name))) {
    const link = join(folder, 'node_modules', name);
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(MODULES, name), link);
  }
  for (const part of ['package.json', 'dist'])
    cpSync(join(ROOT, part), join(folder, 'node_modules/nestjs-rate-limits', part), { recursive: true });
  for (const name of ['app', 'memory', 'database']) {
    const jsc = { target: 'es2022', parser: { syntax: 'typescript', decorators: true } } as const;
    const { code } = transformFileSync(join(__dirname, `${name}.ts`), { jsc, module: { type } });
    writeFileSync(join(folder, `${name}.js`), code);
  }
  return folder;
}

describeNeeding(
  'a build',
  () => true,
  'a bundled and minified app',
  () => {
    beforeAll(() => run(process.execPath, ['scripts/build.mjs'], { cwd: ROOT }), SLOW_MS);

    it.each(['import', 'require'])(
      "has one copy of each class, under its own name, in the package's %s build",
      async (condition) => {
        const { stdout } = await run(process.execPath, [join(__dirname, 'exported-classes.mjs'), condition]);

        const classes: Record<string, string[]> = JSON.parse(stdout);
        expect(classes).toMatchObject({ CommandSkippedError: ['CommandSkippedError'] });
        expect(classes).toEqual(Object.fromEntries(Object.keys(classes).map((name) => [name, [name]])));
      },
      SLOW_MS,
    );

    describe.each(['esbuild', 'webpack'])('by %s', (bundler) => {
      it.each([
        ['memory', 'commonjs', 'without'],
        ['memory', 'es6', 'without'],
        ['memory', 'es6', 'with'],
        ['database', 'commonjs', 'with'],
        ['database', 'es6', 'with'],
      ] as const)(
        'limits on %s, from %s modules, %s the optional peers',
        async (storage, type, peers) => {
          const cwd = installApp(type, peers === 'with' ? [] : Object.keys(peerDependenciesMeta));
          await run(process.execPath, [join(__dirname, 'bundle.mjs'), bundler, `./${storage}.js`], { cwd });

          const { stdout, stderr } = await run(process.execPath, ['out/main.js'], { cwd });

          expect([stderr, ...stdout.trim().split('\n')]).toEqual([
            '',
            'guarded 200 null',
            'guarded 200 null',
            'guarded 429 86400',
            'manual 200 null',
            'manual 429 60',
          ]);
        },
        SLOW_MS,
      );
    });
  },
);
