import type { LogSink } from '../log.js';

/** Manual checks can make up new policies without end, so the warnings that are remembered have a cap. */
const MAX_WARNINGS = 200;

/**
 * Logs each mistake in the app's use of the limiter once. A mistake is a set-up that starts, but in which a
 * limit cannot do what its author meant. The checks are in this folder, and in `nest/mistakes`.
 */
export class Mistakes {
  private readonly logged = new Set<string>();

  constructor(
    private readonly sink: LogSink,
    private readonly isEnabled: boolean,
  ) {}

  report(warnings: readonly string[]): void {
    for (const warning of warnings) this.reportOnce(warning, warning);
  }

  /** Logs only the first warning of each `cause`, for a mistake that can show itself in many places. */
  reportOnce(warning: string, cause: string): void {
    if (!this.isEnabled || this.logged.has(cause) || this.logged.size >= MAX_WARNINGS) return;
    this.logged.add(cause);
    this.sink.warn(warning);
  }
}
