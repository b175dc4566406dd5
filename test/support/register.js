// Lets a child process load TypeScript as jest does: `fork(file, { execArgv: ['-r', thisFile] })`.
const Module = require('node:module');
const { join } = require('node:path');
const { transformFileSync } = require('@swc/core');
const { moduleNameMapper, transform } = require('../../jest.config.js');

require('reflect-metadata');

const root = join(__dirname, '../..');
const [[, swcOptions]] = Object.values(transform);

require.extensions['.ts'] = (module, file) =>
  module._compile(transformFileSync(file, { ...swcOptions, module: { type: 'commonjs' } }).code, file);

const resolve = Module._resolveFilename;
Module._resolveFilename = (request, parent, ...rest) => {
  if (parent?.filename?.endsWith('.ts')) {
    request =
      moduleNameMapper[`^${request}$`]?.replace('<rootDir>', root) ?? request.replace(/^(\..*)\.js$/, '$1');
  }
  return resolve.call(Module, request, parent, ...rest);
};
