import { testHttp } from './http.js';

testHttp('Express');
