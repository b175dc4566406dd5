// Loads every entry point of the `import` or `require` build. For each name under which a class is exported, it
// prints the own name of each different class behind it.
import { createRequire } from 'node:module';

const require = createRequire(new URL('../../package.json', import.meta.url));
const classes = {};
for (const targets of Object.values(require('./package.json').exports)) {
  const file = targets[process.argv[2]];
  for (const [name, value] of Object.entries(file ? require(file) : {}))
    if (/^class\b/.test(typeof value === 'function' && value)) (classes[name] ??= new Set()).add(value);
}
const names = Object.entries(classes).map(([name, copies]) => [name, [...copies].map((copy) => copy.name)]);
console.log(JSON.stringify(Object.fromEntries(names)));
