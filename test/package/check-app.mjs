import assert from 'node:assert/strict';
import { cpSync, existsSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import { report, run } from './run-command.mjs';

export const NODES = [process.execPath, ...(process.env.TEST_NODES ?? '').split(delimiter).filter(Boolean)];
const MANIFEST = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));

const COMPILER_OPTIONS = {
  target: 'es2022',
  types: ['node'],
  strict: true,
  experimentalDecorators: true,
  emitDecoratorMetadata: true,
  rootDir: 'src',
  outDir: 'dist',
};

const usesTypeOrm = (app) => 'typeorm' in app.dependencies;

/** Writes the app. Its `main.ts` loads the entry points and declares the checks. */
function write(folder, app, source) {
  const imports = [
    ...app.entryPoints.map(({ specifier }) => specifier),
    ...app.checks.map((name) => `./${name}.check.js`),
  ];
  const manifest = {
    private: true,
    type: app.type,
    dependencies: { ...app.dependencies, [MANIFEST.name]: source },
    jest: app.jest && { ...app.jest, testTimeout: 60_000 },
    scarfSettings: MANIFEST.scarfSettings,
  };
  const tsconfig = {
    compilerOptions: { ...COMPILER_OPTIONS, ...app.compilerOptions },
    files: ['src/main.ts', ...(usesTypeOrm(app) ? ['src/data-source.ts'] : [])],
  };
  cpSync(new URL('app', import.meta.url), join(folder, 'src'), { recursive: true });
  // Unlike a bare import, this form fails to compile when a module's types are not found.
  const main = imports.map((specifier, index) => `export * as module${index} from '${specifier}';`);
  writeFileSync(join(folder, 'src/main.ts'), main.join('\n'));
  writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest, null, 2));
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify(tsconfig, null, 2));
}

function assertNoUnaskedPeer(folder, app) {
  const unasked = Object.keys(MANIFEST.peerDependenciesMeta).filter(
    (peer) => !(peer in app.dependencies) && existsSync(join(folder, 'node_modules', peer)),
  );
  assert.deepEqual(unasked, [], 'Optional peers were installed unasked.');
}

/** Returns the number of tests that passed. */
async function passes(output, pattern) {
  const count = Number((await output).match(pattern)?.[1]);
  assert.ok(count > 0, `No test ran:\n${await output}`);
  return count;
}

async function checkScript(folder, node) {
  assert.match(await run(folder, node, 'src/script.cjs'), /^Allowed: true false$/m);
}

async function checkMigration(folder) {
  const typeorm = (command) =>
    run(folder, 'npx', '--no', '--', 'typeorm', command, '-d', 'dist/data-source.js');
  await typeorm('migration:run');
  assert.match(await typeorm('schema:log'), /schema is up to date/);
  await typeorm('migration:revert');
  assert.match(await typeorm('schema:log'), /CREATE TABLE "rate_limits"/);
}

/** Installs the package from `source` into an app in `folder`, then compiles and runs that app. */
export async function checkApp(folder, app, source) {
  const name = basename(folder);
  write(folder, app, source);
  writeFileSync(join(folder, '.npmrc'), source.startsWith('git+') ? 'allow-git=root\n' : '');
  await run(folder, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund');
  assertNoUnaskedPeer(folder, app);
  await run(folder, 'npx', '--no', '--', 'tsc');
  report(name, `installed and compiled, ${usesTypeOrm(app) ? 'with' : 'without'} TypeORM`);

  for (const node of NODES) {
    const version = (await run(folder, node, '--version')).trim();
    const output = run(folder, node, '--test-reporter=tap', 'dist/main.js');
    report(name, `${await passes(output, /^# pass (\d+)/m)} tests pass on Node ${version}`);
    await checkScript(folder, node);
    report(name, 'a script on ./limiter loads no Nest, and exits by itself');
    if (!app.jest) continue;
    const flags = app.type === 'module' ? ['--experimental-vm-modules'] : [];
    const jestOutput = run(folder, node, ...flags, 'node_modules/jest/bin/jest.js');
    report(
      name,
      `${await passes(jestOutput, /^Tests: +(\d+) passed/m)} tests pass in jest on Node ${version}`,
    );
  }

  if (!usesTypeOrm(app)) return;
  await checkMigration(folder);
  report(name, "TypeORM's CLI runs and reverts the migration, with no schema drift");
}
