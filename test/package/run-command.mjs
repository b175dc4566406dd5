import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

const TIMEOUT_MS = 10 * 60_000;

/** Resolves with all that a program printed. If it fails or never ends, the error shows that instead. */
export async function run(cwd, program, ...args) {
  try {
    const env = { ...process.env, NO_COLOR: '1' };
    const { stdout, stderr } = await promisify(execFile)(program, args, { cwd, env, timeout: TIMEOUT_MS });
    return stdout + stderr;
  } catch (error) {
    throw new Error(`${error.killed ? 'Timed out. ' : ''}${error.message}\n${error.stdout}`, {
      cause: error,
    });
  }
}

/** Prints a check that has passed. */
export function report(subject, finding) {
  console.log(`[${process.uptime().toFixed().padStart(3)}s] ${subject}: ${finding}`);
}
