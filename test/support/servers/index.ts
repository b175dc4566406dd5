export { describeWith } from './describe-with.js';
export { isInstalled, type ServerName, startServer, type TestServer } from './start.js';
