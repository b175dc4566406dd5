export { describeWith } from './describe-with.js';
export type { NamedRecipe } from './recipe.js';
export { isInstalled, type ServerName, startServer, type TestServer } from './start.js';
