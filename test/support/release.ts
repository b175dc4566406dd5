import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

/** The commit of each release. The working tree must share a store with all of them. */
export const RELEASES = { '0.1.0': '1fdf4dc', '0.2.0': '32ee2f7' } as const;

export type Release = keyof typeof RELEASES;

const COMMITS = Object.values(RELEASES);

/** What a shallow clone or a copy without `.git` lacks. */
export const RELEASE_HISTORY = `commits ${COMMITS.join(' and ')} in git's history (git fetch --unshallow)`;

const CHECKOUT = join(__dirname, '../..');

/** Where a release is built. It is inside the checkout, so that the release finds the same `node_modules`. */
export const folderOf = (release: Release): string => join(CHECKOUT, '.release', RELEASES[release]);
export const RELEASE_FOLDER = folderOf('0.1.0');

/** Whether git's history has every release. */
export function hasRelease(): boolean {
  const has = (commit: string) =>
    spawnSync('git', ['cat-file', '-e', `${commit}^{commit}`], { cwd: CHECKOUT });
  return COMMITS.every((commit) => has(commit).status === 0);
}

/** Compiles a release from git's history, unless that was done before. Returns its folder. */
export function buildRelease(release: Release = '0.1.0'): string {
  const folder = folderOf(release);
  const writtenLast = join(folder, 'dist/esm/package.json');
  if (existsSync(writtenLast)) return folder;
  mkdirSync(folder, { recursive: true });
  const files = ['package.json', 'tsconfig.json', 'src'];
  const archive = execFileSync('git', ['archive', RELEASES[release], ...files], {
    cwd: CHECKOUT,
    maxBuffer: 2 ** 26,
  });
  execFileSync('tar', ['-x'], { cwd: folder, input: archive });
  const tsc = [require.resolve('typescript/bin/tsc'), '--noCheck', '--declaration', 'false'];
  execFileSync(process.execPath, tsc, { cwd: folder, stdio: 'inherit' });
  rmSync(join(folder, 'src'), { recursive: true });
  writeFileSync(writtenLast, '{ "type": "module" }\n');
  return folder;
}

/** The built file behind one of a release's entry points, such as `.` or `./redis`. */
export function releasedFile(entryPoint: string, release: Release): string {
  const { exports } = JSON.parse(readFileSync(join(folderOf(release), 'package.json'), 'utf8'));
  return join(folderOf(release), exports[entryPoint].import);
}
