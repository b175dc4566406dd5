import type { IncomingMessage } from 'node:http';
import { ForbiddenException, HttpException, Inject, Injectable } from '@nestjs/common';
import { InternalServerErrorException } from '@nestjs/common';
import { describeError } from '../../core/errors.js';
import { sendJson, UpgradeResponse } from '../../http/answer.js';
import { rawOf } from '../../http/exchange.js';
import { HeaderWriter, type HttpResponse } from '../../http/headers.js';
import { refusalBody } from '../../http/refusal-body.js';
import { discardBodyAfter } from '../../http/refused-uploads.js';
import { Admission, RequestEndedError } from '../../limiter/requests/admission.js';
import type { AddressedRequest } from '../../limiter/clients/client-addresses.js';
import { type Decision, refusalMessageOf } from '../../limiter/charges/decision.js';
import { Limiter } from '../../limiter/limiter.js';
import { attachEdgeAdmission } from '../../limiter/requests/request-admissions.js';
import { GuardOverride } from '../internals/guard-override.js';
import { EDGE } from '../routes/edge-limits.js';
import { RouteTable } from '../routes/route-table.js';
import { Lifetime } from '../stages/lifetime.js';
import { Handshakes } from '../transports/handshakes.js';

/** Checks `edgeLimits` before Nest sees a request. It writes a refusal itself, because no exception filter runs yet. */
@Injectable()
export class Edge {
  /** The handshakes and polling requests that were checked already. One can pass several hooks, but is charged once. */
  private readonly seen = new WeakSet<object>();

  constructor(
    @Inject(Limiter) private readonly limiter: Limiter,
    @Inject(RouteTable) private readonly routes: RouteTable,
    @Inject(HeaderWriter) private readonly headers: HeaderWriter,
    @Inject(Handshakes) private readonly handshakes: Handshakes,
    @Inject(GuardOverride) private readonly override: GuardOverride,
  ) {}

  /** Checks a request to Express or Fastify. The admission is attached to it, for its route's limits to continue. */
  checkRequest(req: AddressedRequest, response: HttpResponse, next: () => void): void {
    if (this.seen.has(rawOf(req))) return next();
    this.check(req, req, response, next, (admission) => {
      attachEdgeAdmission(rawOf(req), admission);
      new Lifetime(admission, [req], 'http').followResponse(rawOf(response), 'succeeded');
    });
  }

  /** Checks a Socket.IO polling request, which Socket.IO answers before Express or Fastify would see it. */
  checkPoll(req: IncomingMessage, response: HttpResponse, next: () => void): void {
    if (!this.isNew(req)) return next();
    this.check(req, this.handshakes.originOf(req), response, next, (admission) =>
      new Lifetime(admission, [req], 'http').followResponse(rawOf(response), 'succeeded'),
    );
  }

  /** Checks a WebSocket handshake. Its admission ends when `next` is called, because there is no response to follow. */
  checkUpgrade(req: IncomingMessage, next: () => void): void {
    if (!this.isNew(req)) return next();
    const { socket } = req;
    let admission: Admission | undefined;
    const abort = (): void => admission?.end({ type: 'aborted' });
    // Listen for socket errors. Node removes its own listener on an upgrade, and an unhandled error would end the
    // process.
    socket.on('error', () => socket.destroy()).once('close', abort);
    const handOn = (): void => {
      socket.off('close', abort);
      admission?.end({ type: 'unknown' });
      if (!socket.destroyed) next();
    };
    this.check(
      req,
      this.handshakes.originOf(req),
      new UpgradeResponse(socket),
      handOn,
      (begun) => (admission = begun),
    );
  }

  private isNew(req: IncomingMessage): boolean {
    return !this.seen.has(req) && !!this.seen.add(req);
  }

  private check(
    req: object,
    origin: AddressedRequest,
    response: HttpResponse,
    next: () => void,
    watchEnd: (admission: Admission) => void,
  ): void {
    const applyDecision = (decision: Decision | undefined): void => {
      if (decision) this.headers.write(response, decision, req, true);
      if (!decision || decision.allowed) return next();
      const status = decision.authority === 'none' ? 503 : 429;
      sendJson(response, status, refusalBody(decision, status, refusalMessageOf(decision)));
    };

    const { addresses } = this.limiter;
    const address = addresses.addressOf(origin);
    if (address === undefined) return sendException(response, new ForbiddenException());
    if (addresses.isExempt(address) || this.override.isActive) return next();
    const admission = new Admission(this.limiter, req, addresses.groupOf(address), EDGE);
    admission.enter(EDGE, this.routes.edgeLimits, req);
    watchEnd(admission);
    const decision = admission.check(this.routes.edgeLimits, undefined);
    if (!(decision instanceof Promise)) return applyDecision(decision);
    decision
      .then(applyDecision, (error: unknown) => sendException(response, this.exceptionFor(error)))
      .catch((error: unknown) => {
        this.limiter.events.emit(
          'fault',
          `A request could not be passed on from the edge: ${describeError(error)}`,
        );
        rawOf<IncomingMessage>(req).socket.destroy();
      });
  }

  /** Returns the exception to send when a policy's function throws. An unexpected error is logged and becomes a 500. */
  private exceptionFor(error: unknown): HttpException {
    if (error instanceof HttpException) return error;
    if (error instanceof RequestEndedError) return new ForbiddenException();
    this.limiter.events.emit(
      'fault',
      `A function of a policy in edgeLimits threw: ${describeError(error)}. At the edge it gets no context, ` +
        'and a request with no body, parameters or user.',
    );
    return new InternalServerErrorException();
  }
}

function sendException(response: HttpResponse, error: HttpException): void {
  const [statusCode, body] = [error.getStatus(), error.getResponse()];
  discardBodyAfter(rawOf(response));
  sendJson(response, statusCode, typeof body === 'string' ? { statusCode, message: body } : body);
}
