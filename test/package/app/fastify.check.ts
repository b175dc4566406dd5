import { FastifyAdapter } from '@nestjs/platform-fastify';
import { testHttp } from './http.js';

testHttp('Fastify', { platform: () => new FastifyAdapter() });
