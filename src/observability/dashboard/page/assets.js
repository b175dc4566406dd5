// Bundles the page's HTML, script and styles from ./browser. This runs only from source: the build replaces this
// file with the three strings, so that the package reads no file and needs no bundler.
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
