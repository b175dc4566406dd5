import type { IncomingMessage } from 'node:http';
import type { ArgumentsHost, ExecutionContext, HttpException } from '@nestjs/common';
import type { AddressedRequest } from '../../limiter/clients/client-addresses.js';
import type { HttpResponse } from '../../http/headers.js';
import { asHttpException, graphqlErrorOf } from './graphql-error.js';
import type { Handshakes } from './handshakes.js';
import { isResponse } from './http.transport.js';
import { responseTo } from './responses.js';
import type { Transport } from './transport.js';

/** A request in a GraphQL context: Express's or Fastify's, Node's upgrade request, or an object of the app's. */
interface Request extends AddressedRequest {
  readonly on?: unknown;
  readonly res?: unknown;
  /** Fastify sets this to true on a WebSocket upgrade. */
  readonly ws?: boolean;
  readonly raw?: IncomingMessage;
  /** With graphql-ws, Nest's default context has the connection as its `req`. The real request is then in here. */
  readonly extra?: { readonly request?: Request };
}

/** Where the drivers, and apps by convention, keep the request and response in a GraphQL context. */
interface GraphqlContext extends Pick<Request, 'extra'> {
  readonly req?: Request;
  readonly request?: Request;
  readonly res?: { readonly req?: Request };
  readonly reply?: { readonly request?: Request };
}

/** The transport for GraphQL resolvers, on Apollo and Mercurius, over HTTP and WebSockets. */
export class GraphqlTransport implements Transport {
  readonly sharesResponse = true;
  readonly forCatchAll: Transport['forCatchAll'] = asHttpException;
  private hasWarned = false;

  constructor(
    private readonly handshakes: Handshakes,
    private readonly warn: (message: string) => void,
  ) {}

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
      // Use only the headers that were really sent. Mercurius adds the client's connection parameters to `headers`,
      // with which a client could forge `X-Forwarded-For`.
      const sent = Object.entries(request.raw.headersDistinct).map(([name, values]) => [
        name,
        values?.join(),
      ]);
      return this.handshakes.originOf(request.raw, Object.fromEntries(sent));
    }
    return 'ip' in request ? request : this.handshakes.originOf(request as IncomingMessage);
  }

  responseOf(host: ArgumentsHost): HttpResponse | undefined {
    const graphqlContext = graphqlContextOf(host);
    const request = findRequest(graphqlContext) ?? {};
    if (request.ws) return undefined;
    return [responseTo(request), graphqlContext.reply, graphqlContext.res].find(isResponse);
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

/**
 * Returns a resolver's GraphQL context. It counts from the end, because a reference resolver has one argument fewer.
 */
function graphqlContextOf(host: ArgumentsHost): GraphqlContext {
  return Object(host.getArgs().at(-2)) as GraphqlContext;
}

function findRequest({ req, request, res, reply, extra }: GraphqlContext): Request | undefined {
  return [req, request, reply?.request, res?.req, extra?.request, req?.extra?.request].find(isRequest);
}

/**
 * Whether a value is a real request. An app may put a client's connection parameters there, but those have no methods.
 */
function isRequest(candidate: Request | undefined): boolean {
  return (
    typeof (candidate?.raw ?? candidate)?.on === 'function' && !!candidate?.headers && !!candidate.socket
  );
}
