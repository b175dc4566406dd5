// A client is shown, and shared between processes, by its label: its address, or its key's fingerprint.
import type { ClientKind } from './views.js';

export const FINGERPRINT = /^key:[0-9a-f]{10}$/;

export function kindOfLabel(label: string): ClientKind {
  return FINGERPRINT.test(label) ? 'key' : 'address';
}
