// The apps that install the package. Each is made of some of the files in ./app.
import { ENTRY_POINTS } from '../../scripts/entry-points.mjs';

const NEED_A_PEER = ['typeorm', 'swagger', 'prometheus', 'opentelemetry'];

const TS_JEST = {
  preset: 'ts-jest',
  testMatch: ['<rootDir>/src/main.ts'],
  moduleNameMapper: { '^(\\./.*)\\.js$': '$1' },
};

const ESM_JEST = { transform: {}, testMatch: ['<rootDir>/dist/main.js'] };

const nest = (major, ...names) => Object.fromEntries(names.map((name) => [`@nestjs/${name}`, major]));

/** An app as `nest new` leaves it, with no optional peer. */
const emptyApp = (major, typescript) => ({
  type: 'commonjs',
  dependencies: {
    ...nest(major, 'common', 'core', 'platform-express', 'testing'),
    '@types/node': '20',
    'reflect-metadata': '0.2',
    rxjs: '7',
    typescript,
  },
  compilerOptions: { module: 'nodenext', skipLibCheck: true },
  entryPoints: ENTRY_POINTS.filter(({ subpath }) => !NEED_A_PEER.includes(subpath)),
  checks: ['express', 'own-tests', 'dashboard'],
});

/** Adds to an app's settings. */
const extend = (app, { dependencies, compilerOptions, checks = [], ...others }) => ({
  ...app,
  ...others,
  dependencies: { ...app.dependencies, ...dependencies },
  compilerOptions: { ...app.compilerOptions, ...compilerOptions },
  checks: [...app.checks, ...checks],
});

const withTypeOrm = (app, typeorm) =>
  extend(app, {
    dependencies: { ...nest(app.dependencies['@nestjs/core'], 'typeorm'), typeorm, 'sql.js': '1' },
    checks: ['database'],
  });

/** An app with every optional peer. */
const fullApp = (major, typescript, typeorm) =>
  extend(withTypeOrm(emptyApp(major, typescript), typeorm), {
    dependencies: {
      ...nest(major, 'platform-fastify', 'microservices', 'swagger'),
      ...nest(major, 'websockets', 'platform-socket.io', 'platform-ws'),
      '@nestjs/throttler': '6',
      '@types/pg': '8',
      pg: '8',
      '@opentelemetry/api': '1',
      '@opentelemetry/sdk-metrics': '2',
      '@types/ws': '8',
      'amqp-connection-manager': '4',
      amqplib: '0.10',
      kafkajs: '2',
      'prom-client': '15',
      'socket.io-client': '4',
      ws: '8',
    },
    entryPoints: ENTRY_POINTS,
    checks: ['fastify', 'gateway', 'microservice', 'brokers', 'swagger', 'observability', 'throttler'],
  });

/** Adds jest with ts-jest, and GraphQL, which the main suite runs only on the newest Nest. */
const olderApp = (major, graphqlMajor, dependencies) =>
  extend(fullApp(major, '5', '0.3'), {
    dependencies: {
      ...nest(graphqlMajor, 'graphql', 'apollo'),
      graphql: '16',
      '@ts-rest/core': '3',
      '@ts-rest/nest': '3',
      zod: '3',
      'ts-jest': '29',
      ...dependencies,
    },
    checks: ['graphql', 'ts-rest'],
    jest: TS_JEST,
  });

const OLDEST_MAJORS = {
  '@apollo/server': '4',
  '@nestjs/swagger': '7',
  jest: '29',
  'prom-client': '14',
  'reflect-metadata': '0.1',
};

/** The apps that install the tarball, by the name of their folder. */
export const TARBALL_APPS = {
  'nest-10': extend(olderApp('10', '12', OLDEST_MAJORS), {
    // This module setting ignores `exports`, and finds subpaths through `typesVersions`.
    compilerOptions: { module: 'commonjs', esModuleInterop: true },
  }),
  'nest-11': extend(
    olderApp('11', '13', { '@apollo/server': '5', '@as-integrations/express5': '1', jest: '30' }),
    {
      compilerOptions: { isolatedModules: true },
    },
  ),
  'nest-12': extend(fullApp('12', '6', '1'), { type: 'module' }),
  'no-peers': extend(emptyApp('11', '5'), {
    dependencies: { '@types/express': '5', '@types/pg': '8', pg: '8' },
    compilerOptions: { skipLibCheck: false },
    checks: ['pg'],
  }),
};

const gitApp = extend(emptyApp('12', '6'), { type: 'module' });

/** One app that installs from a git URL, before and after it takes up TypeORM and jest. */
export const GIT_APP_STAGES = [
  gitApp,
  // jest's ESM mode runs here and not in nest-12, because it cannot load Fastify.
  extend(withTypeOrm(gitApp, '1'), { dependencies: { jest: '30' }, jest: ESM_JEST }),
];
