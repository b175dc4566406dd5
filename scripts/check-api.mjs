// Compares the built package's public API with the committed report. With --update, rewrites the report.
import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { Extractor, ExtractorConfig } from '@microsoft/api-extractor';
import { ENTRY_POINTS } from './entry-points.mjs';

const REPORT_NAME = 'nestjs-rate-limits.api.md';
const COMMITTED = join('api', REPORT_NAME);

/** Nest generates this base class of a module. It is in the report, but users have no need of its name. */
const GENERATED_BASE = /(symbol "|const )ConfigurableModuleClass/;

/**
 * API Extractor takes one entry point, so each subpath becomes a namespace of the root. A type is then
 * reported once, and counts as exported if any entry point exports it.
 */
function writeEntry(folder) {
  const entry = join(folder, 'index.d.ts');
  const lines = ENTRY_POINTS.map(
    ({ subpath, file }) => `export * ${subpath && `as ${subpath}`} from '../../${file}';`,
  );
  writeFileSync(entry, lines.join('\n'));
  return entry;
}

/** Writes the report into `folder`, and returns API Extractor's errors. */
function extract(folder) {
  const entry = writeEntry(folder);
  const compilerOptions = { target: 'es2023', module: 'preserve', types: ['node'], skipLibCheck: true };
  const config = ExtractorConfig.prepare({
    packageJsonFullPath: resolve('package.json'),
    configObject: {
      projectFolder: resolve('.'),
      mainEntryPointFilePath: entry,
      compiler: { overrideTsconfig: { compilerOptions, files: [entry] } },
      newlineKind: 'lf',
      apiReport: {
        enabled: true,
        includeForgottenExports: true,
        reportFileName: REPORT_NAME,
        reportFolder: folder,
        reportTempFolder: folder,
      },
      messages: {
        compilerMessageReporting: { default: { logLevel: 'error' } },
        extractorMessageReporting: { 'ae-forgotten-export': { logLevel: 'error' } },
      },
    },
  });
  const errors = [];
  Extractor.invoke(config, {
    localBuild: true,
    messageCallback(message) {
      message.handled = true;
      if (message.logLevel === 'error') errors.push(message.formatMessageWithLocation(resolve('.')));
    },
  });
  return errors;
}

/** API Extractor's own rule for this would ask for TSDoc on every member too. */
function undocumentedIn(report) {
  const declarations = readFileSync(report, 'utf8').match(/(?<=^\/\/ @public.*\(undocumented\)\n).*/gm) ?? [];
  return declarations.map((declaration) => `No TSDoc on: ${declaration}`);
}

function differencesFrom(report) {
  const { status } = spawnSync('git', ['--no-pager', 'diff', '--no-index', COMMITTED, report], {
    stdio: 'inherit',
  });
  return status === 0 ? [] : [`The API differs from ${COMMITTED}. If that is meant, run: npm run api:update`];
}

const folder = resolve(mkdtempSync('dist/api-'));
try {
  const report = join(folder, REPORT_NAME);
  const problems = [...extract(folder), ...undocumentedIn(report)].filter(
    (text) => !GENERATED_BASE.test(text),
  );
  if (process.argv.includes('--update')) {
    mkdirSync(dirname(COMMITTED), { recursive: true });
    copyFileSync(report, COMMITTED);
  }
  problems.push(...differencesFrom(report));

  for (const problem of problems) console.error(problem);
  console.log(`${ENTRY_POINTS.length} entry points: ${problems.length} problems.`);
  process.exitCode = problems.length > 0 ? 1 : 0;
} finally {
  rmSync(folder, { recursive: true });
}
