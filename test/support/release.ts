import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** The release that the working tree must share a store with, and is measured against. */
const RELEASE = '1fdf4dc';

/** What a shallow clone or a copy without `.git` lacks. */
export const RELEASE_HISTORY = `commit ${RELEASE} in git's history (git fetch --unshallow)`;

const CHECKOUT = join(__dirname, '../..');
/** Inside the checkout, so that the release finds the same `node_modules`. */
export const RELEASE_FOLDER = join(CHECKOUT, '.release', RELEASE);
const WRITTEN_LAST = join(RELEASE_FOLDER, 'dist/esm/package.json');

export function hasRelease(): boolean {
  return spawnSync('git', ['cat-file', '-e', `${RELEASE}^{commit}`], { cwd: CHECKOUT }).status === 0;
}

/** Compiles the release from git's history, unless that was done before. */
export function buildRelease(): void {
  if (existsSync(WRITTEN_LAST)) return;
  mkdirSync(RELEASE_FOLDER, { recursive: true });
  const files = ['package.json', 'tsconfig.json', 'src'];
  const archive = execFileSync('git', ['archive', RELEASE, ...files], { cwd: CHECKOUT, maxBuffer: 2 ** 26 });
  execFileSync('tar', ['-x'], { cwd: RELEASE_FOLDER, input: archive });
  const tsc = [require.resolve('typescript/bin/tsc'), '--noCheck', '--declaration', 'false'];
  execFileSync(process.execPath, tsc, { cwd: RELEASE_FOLDER, stdio: 'inherit' });
  rmSync(join(RELEASE_FOLDER, 'src'), { recursive: true });
  writeFileSync(WRITTEN_LAST, '{ "type": "module" }\n');
}

/** The built file behind one of the release's entry points, such as `.` or `./redis`. */
export function releasedFile(entryPoint: string): string {
  const { exports } = JSON.parse(readFileSync(join(RELEASE_FOLDER, 'package.json'), 'utf8'));
  return join(RELEASE_FOLDER, exports[entryPoint].import);
}
