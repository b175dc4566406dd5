import { createHash, timingSafeEqual } from 'node:crypto';
import {
  type CanActivate,
  type ExecutionContext,
  Inject,
  Injectable,
  UnauthorizedException,
} from '@nestjs/common';
import type { Request, Response } from 'express';

export const ADMIN_PASSWORD = Symbol('AdminPassword');

/** Digests are of one length, which a comparison in constant time needs. */
const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

/** HTTP Basic authentication for the user `admin`. */
@Injectable()
export class AdminGuard implements CanActivate {
  private readonly expected: Buffer;

  constructor(@Inject(ADMIN_PASSWORD) password: string) {
    this.expected = digest(Buffer.from(`admin:${password}`).toString('base64'));
  }

  canActivate(context: ExecutionContext): boolean {
    const http = context.switchToHttp();
    const [, credentials = ''] =
      /^Basic +(\S+)$/i.exec(http.getRequest<Request>().headers.authorization ?? '') ?? [];
    if (timingSafeEqual(digest(credentials), this.expected)) return true;
    http.getResponse<Response>().header('WWW-Authenticate', 'Basic realm="Admin", charset="UTF-8"');
    throw new UnauthorizedException('Sign in as admin, with the password that the app printed.');
  }
}
