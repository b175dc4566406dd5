import type { LogSink } from '../reporting/log.js';

/** Manual checks can make up new policies without end, so what is remembered has a cap. */
const MAX_SUBJECTS = 200;

/**
 * Logs each mistake in the app's use of the limiter once. A mistake is a set-up that starts, but in which a
 * limit cannot do what its author meant. The checks are in this folder, and in `nest/mistakes`.
 */
export class Mistakes {
  private readonly subjects = new Set<string>();

  constructor(
    private readonly sink: LogSink,
    private readonly isEnabled: boolean,
  ) {}

  report(warnings: readonly string[]): void {
    for (const warning of warnings) this.checkOnce(warning, () => [warning]);
  }

  /** Runs `check` and logs its warnings only the first time that `subject` comes up, as it may with every request. */
  checkOnce(subject: string, check: () => readonly string[]): void {
    if (!this.isEnabled || this.subjects.has(subject) || this.subjects.size >= MAX_SUBJECTS) return;
    this.subjects.add(subject);
    for (const warning of check()) this.sink.warn(warning);
  }
}
