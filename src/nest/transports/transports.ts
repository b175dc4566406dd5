import { Injectable } from '@nestjs/common';
import { httpTransport } from './http.transport.js';
import type { Transport } from './transport.js';

/** The transports that are limited, by Nest's context type. Calls of any other type pass through. */
@Injectable()
export class Transports {
  private readonly byType = new Map<string, Transport>([['http', httpTransport]]);

  of(contextType: string): Transport | undefined {
    return this.byType.get(contextType);
  }
}
