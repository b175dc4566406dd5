import { ExpressAdapter } from '@nestjs/platform-express';
import { testEdge, testHttp } from './http.js';

testHttp('Express');
testEdge('Express', () => new ExpressAdapter());
