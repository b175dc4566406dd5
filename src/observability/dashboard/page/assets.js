// The page's parts, bundled from ./browser. This runs only from source: the build puts the three strings in
// place of this file, so that the package reads no file and needs no bundler.
const { readFileSync } = require('node:fs');
const { join } = require('node:path');
const { buildSync } = require('esbuild');

const folder = join(__dirname, 'browser');

function bundle(entry) {
  const options = { absWorkingDir: folder, bundle: true, format: 'esm', target: 'es2022', write: false };
  return buildSync({ ...options, entryPoints: [entry] }).outputFiles[0].text;
}

exports.BODY = readFileSync(join(folder, 'body.html'), 'utf8');
exports.SCRIPT = bundle('main.ts');
exports.STYLES = bundle('main.css');
