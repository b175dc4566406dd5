// Builds the package twice: Nest 12 users' jest needs ES modules, Nest 10 and 11 users' jest CommonJS.
import { execFileSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');

rmSync('dist', { recursive: true, force: true });
for (const [outDir, type, flags] of [
  ['dist/esm', 'module', []],
  ['dist/cjs', 'commonjs', ['--module', 'commonjs', '--noCheck']],
]) {
  execFileSync(process.execPath, [tsc, '--outDir', outDir, ...flags], { stdio: 'inherit' });
  writeFileSync(`${outDir}/package.json`, `${JSON.stringify({ type })}\n`);
}
