import type { LogSink } from '../reporting/log.js';

/**
 * The most subjects to remember, after which nothing more is logged. Manual checks can create any number of
 * policies.
 */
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

  /**
   * Runs `check` and logs its warnings, but only on the first call with this `subject`. It is cheap to call on
   * every request.
   */
  checkOnce(subject: string, check: () => readonly string[]): void {
    if (!this.isEnabled || this.subjects.has(subject) || this.subjects.size >= MAX_SUBJECTS) return;
    this.subjects.add(subject);
    for (const warning of check()) this.sink.warn(warning);
  }
}
