import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** The release that the working tree must share a store with, and is measured against. */
const RELEASE = '1fdf4dc';

/** The first release with calendar periods. */
export const CALENDAR_RELEASE = '32ee2f7';

/** What a shallow clone or a copy without `.git` lacks. */
export const RELEASE_HISTORY = `commit ${RELEASE} in git's history (git fetch --unshallow)`;

const CHECKOUT = join(__dirname, '../..');
/** Inside the checkout, so that the release finds the same `node_modules`. */
const folderOf = (release: string) => join(CHECKOUT, '.release', release);
export const RELEASE_FOLDER = folderOf(RELEASE);

export function hasRelease(): boolean {
  return spawnSync('git', ['cat-file', '-e', `${RELEASE}^{commit}`], { cwd: CHECKOUT }).status === 0;
}

/** Compiles the release from git's history, unless that was done before. */
export function buildRelease(release = RELEASE): void {
  const folder = folderOf(release);
  const writtenLast = join(folder, 'dist/esm/package.json');
  if (existsSync(writtenLast)) return;
  mkdirSync(folder, { recursive: true });
  const files = ['package.json', 'tsconfig.json', 'src'];
  const archive = execFileSync('git', ['archive', release, ...files], { cwd: CHECKOUT, maxBuffer: 2 ** 26 });
  execFileSync('tar', ['-x'], { cwd: folder, input: archive });
  const tsc = [require.resolve('typescript/bin/tsc'), '--noCheck', '--declaration', 'false'];
  execFileSync(process.execPath, tsc, { cwd: folder, stdio: 'inherit' });
  rmSync(join(folder, 'src'), { recursive: true });
  writeFileSync(writtenLast, '{ "type": "module" }\n');
}

/** The built file behind one of the release's entry points, such as `.` or `./redis`. */
export function releasedFile(entryPoint: string, release = RELEASE): string {
  const { exports } = JSON.parse(readFileSync(join(folderOf(release), 'package.json'), 'utf8'));
  return join(folderOf(release), exports[entryPoint].import);
}
