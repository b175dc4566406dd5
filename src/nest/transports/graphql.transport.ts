import type { IncomingMessage } from 'node:http';
import type { ExecutionContext, HttpException } from '@nestjs/common';
import type { AddressedRequest } from '../../limiter/clients/client-addresses.js';
import type { HttpResponse } from '../../http/headers.js';
import { graphqlErrorOf } from './graphql-error.js';
import type { Handshakes } from './handshakes.js';
import { isResponse } from './http.transport.js';
import type { Transport } from './transport.js';

/** Express's or Fastify's request, Node's upgrade request, or whatever the app put in their place. */
interface Request extends AddressedRequest {
  readonly on?: unknown;
  readonly res?: unknown;
  /** Set by Fastify on an upgrade. */
  readonly ws?: boolean;
  readonly raw?: IncomingMessage;
  /** Nest's default context for graphql-ws has the connection where the request should be. */
  readonly extra?: { readonly request?: Request };
}

/** Where the drivers, and apps by convention, keep the request and response in a GraphQL context. */
interface GraphqlContext extends Pick<Request, 'extra'> {
  readonly req?: Request;
  readonly request?: Request;
  readonly res?: { readonly req?: Request };
  readonly reply?: { readonly request?: Request };
}

/** The part of a Fastify app that takes hooks. */
export interface Hookable {
  addHook?(name: 'onRequest', hook: (request: object, reply: unknown, done: () => void) => void): unknown;
}

/** Resolvers, on Apollo and Mercurius, over HTTP and WebSockets. */
export class GraphqlTransport implements Transport {
  readonly sharesResponse = true;
  private readonly replies = new WeakMap<object, unknown>();
  private hasWarned = false;

  constructor(
    private readonly handshakes: Handshakes,
    private readonly warn: (message: string) => void,
  ) {}

  /** Apollo's context on Fastify has the request alone, and nothing leads from that to the reply. */
  watchReplies(app: Hookable | undefined): void {
    app?.addHook?.('onRequest', (request, reply, done) => {
      this.replies.set(request, reply);
      done();
    });
  }

  covers(): boolean {
    return true;
  }

  requestOf(context: ExecutionContext): unknown {
    const graphqlContext = graphqlContextOf(context);
    return findRequest(graphqlContext) ?? graphqlContext.req ?? { headers: {} };
  }

  originOf(context: ExecutionContext): AddressedRequest {
    const request = findRequest(graphqlContextOf(context));
    if (!request) return this.unknownOrigin();
    if (request.ws && request.raw) {
      // Mercurius adds the client's connection parameters to `headers`. No proxy has seen those.
      const forwardedFor = request.raw.headersDistinct['x-forwarded-for']?.join(',');
      return this.handshakes.originOf(request.raw, { 'x-forwarded-for': forwardedFor });
    }
    return 'ip' in request ? request : this.handshakes.originOf(request as IncomingMessage);
  }

  responseOf(context: ExecutionContext): HttpResponse | undefined {
    const graphqlContext = graphqlContextOf(context);
    const request = findRequest(graphqlContext) ?? {};
    if (request.ws) return undefined;
    return [request.res, this.replies.get(request), graphqlContext.reply, graphqlContext.res].find(
      isResponse,
    );
  }

  translate(refusal: HttpException): Error {
    return graphqlErrorOf(refusal);
  }

  private unknownOrigin(): AddressedRequest {
    if (!this.hasWarned) {
      this.warn(
        'A GraphQL context holds no request, so such calls share one budget unless a keyFunction names the ' +
          'client. Keep req in the context or, for graphql-ws, extra.',
      );
    }
    this.hasWarned = true;
    return {};
  }
}

/** It comes before `info`, the last argument. A reference resolver has one argument fewer than the rest. */
function graphqlContextOf(context: ExecutionContext): GraphqlContext {
  return Object(context.getArgs().at(-2)) as GraphqlContext;
}

function findRequest({ req, request, res, reply, extra }: GraphqlContext): Request | undefined {
  return [req, request, reply?.request, res?.req, extra?.request, req?.extra?.request].find(isRequest);
}

/** An app may put a client's connection parameters in the request's place. Those are JSON, with no methods. */
function isRequest(candidate: Request | undefined): boolean {
  return (
    typeof (candidate?.raw ?? candidate)?.on === 'function' && !!candidate?.headers && !!candidate.socket
  );
}
