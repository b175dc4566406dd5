import { FastifyAdapter } from '@nestjs/platform-fastify';
import { testEdge, testHttp } from './http.js';

testHttp('Fastify', { platform: () => new FastifyAdapter() });
testEdge('Fastify', () => new FastifyAdapter());
