const FRAMEWORK = ['@nestjs/*', 'rxjs'];

/** Forbids a layer of `src` the layers and packages that it must not know. */
const layer = (files, layers, packages = []) => ({
  files,
  rules: {
    'no-restricted-imports': [
      'error',
      {
        patterns: [
          {
            group: [...layers.map((name) => `**/${name}/**`), ...packages],
            message: 'Imports point one way: nest, http, limiter, stores, strategies, core.',
          },
        ],
      },
    ],
  },
});

const ABOVE_HTTP = ['nest', 'throttler', 'observability', 'testing'];
const ABOVE_LIMITER = ['http', ...ABOVE_HTTP];
const SHARED_STORES = ['stores/sql', 'stores/typeorm', 'stores/optimistic', 'stores/redis', 'stores/mongodb'];

module.exports = {
  root: true,
  env: { node: true, es2024: true },
  parser: '@typescript-eslint/parser',
  extends: ['eslint:recommended', 'plugin:@typescript-eslint/recommended'],
  ignorePatterns: ['**/dist/', 'coverage/'],
  rules: { eqeqeq: 'error' },
  overrides: [
    { files: ['*.js', '*.cjs'], rules: { '@typescript-eslint/no-require-imports': 'off' } },
    {
      files: ['test/**/*.{ts,js,mjs}'],
      env: { jest: true },
      rules: { '@typescript-eslint/no-explicit-any': 'off' },
    },
    {
      files: ['src/**/*.ts'],
      parserOptions: { project: './tsconfig.json', tsconfigRootDir: __dirname },
      rules: {
        '@typescript-eslint/explicit-module-boundary-types': 'error',
        '@typescript-eslint/consistent-type-imports': 'error',
        '@typescript-eslint/no-floating-promises': 'error',
        '@typescript-eslint/switch-exhaustiveness-check': 'error',
      },
    },
    {
      files: ['src/observability/dashboard/page/browser/*.ts'],
      env: { browser: true, node: false },
      parserOptions: { project: './src/observability/dashboard/page/browser/tsconfig.json' },
    },
    { files: ['sample-app/playground/public/*.mjs'], env: { browser: true, node: false } },
    layer(['src/core/**'], [...ABOVE_LIMITER, 'limiter', 'stores', 'strategies'], FRAMEWORK),
    layer(['src/strategies/**'], [...ABOVE_LIMITER, 'limiter', 'stores'], FRAMEWORK),
    layer(['src/stores/**'], [...ABOVE_LIMITER, 'limiter'], FRAMEWORK),
    layer(
      ['src/stores/{sql,optimistic}/**'],
      [...ABOVE_LIMITER, 'limiter', 'typeorm'],
      [...FRAMEWORK, 'typeorm'],
    ),
    layer(['src/limiter/**'], [...ABOVE_LIMITER, ...SHARED_STORES], FRAMEWORK),
    layer(['src/http/**'], [...ABOVE_HTTP, 'stores', 'strategies'], FRAMEWORK),
    layer(['src/nest/**'], ['observability', 'testing', 'strategies']),
    {
      files: ['src/observability/dashboard/**/*.ts'],
      excludedFiles: ['limiter-port.ts'],
      rules: {
        'no-restricted-imports': [
          'error',
          {
            patterns: [
              {
                group: ['**/limiter/limiter.js', '**/limiter/ledger/ledger.js'],
                message: 'Use LimiterPort.',
              },
              {
                group: ['**/decision-counter.js'],
                importNames: ['DecisionCounter'],
                message: 'Use LimiterPort.',
              },
            ],
          },
        ],
      },
    },
  ],
};
