import type * as Microservices from '@nestjs/microservices';
import type * as Websockets from '@nestjs/websockets';
import type * as TypeOrm from 'typeorm';
import { describeError, RateLimitConfigError } from '../core/errors.js';

// Loads the optional peer packages. The three functions share no helper, because a bundler accepts a package that is
// not installed only if its import stands directly in a try block.

export async function loadMicroservices(): Promise<typeof Microservices> {
  try {
    return await import('@nestjs/microservices');
  } catch (cause) {
    throw notLoaded('@nestjs/microservices', cause);
  }
}

export async function loadWebsockets(): Promise<typeof Websockets> {
  try {
    return await import('@nestjs/websockets');
  } catch (cause) {
    throw notLoaded('@nestjs/websockets', cause);
  }
}

export async function loadTypeOrm(): Promise<typeof TypeOrm> {
  try {
    return await import('typeorm');
  } catch (cause) {
    throw notLoaded('typeorm', cause);
  }
}

function notLoaded(name: string, cause: unknown): Error {
  const message = `nestjs-rate-limits cannot load ${name}: ${describeError(cause)}. Install it beside this package.`;
  return new RateLimitConfigError(message, { cause });
}
