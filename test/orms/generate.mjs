// Generates a Prisma client for each database, from the model in the manual.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { blockWith } from './manual.cjs';

const model = blockWith('model RateLimit');
mkdirSync('node_modules/.generated', { recursive: true });

for (const provider of ['postgresql', 'mysql', 'sqlite']) {
  const path = `node_modules/.generated/${provider}.prisma`;
  const schema = [
    `generator client {\n provider = "prisma-client-js"\n output = "./${provider}"\n}`,
    `datasource db {\n provider = "${provider}"\n}`,
    provider === 'sqlite' ? model.replace(/@db\..*/g, '') : model,
  ];
  writeFileSync(path, schema.join('\n'));
  execFileSync('prisma', ['generate', '--no-hints', '--schema', path], {
    stdio: 'inherit',
    env: { ...process.env, CHECKPOINT_DISABLE: '1' },
  });
}
