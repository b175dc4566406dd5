import { appFunctionsOf } from '../../limiter/requests/stages.js';
import type { CheckedApp } from './checked-app.js';

/** Matches source text such as `req.headers['X-API-Key']`, and captures the name. */
const CAPITALISED_HEADER = /\breq(?:uest)?\.headers(?:\?\.)?\[['"]([\w-]*[A-Z][\w-]*)['"]\]/;

/** Warns of policy functions that read `req.headers` by a name with capitals. Node lower-cases all header names. */
export function capitalisedHeaders({ table }: CheckedApp): string[] {
  // Leave out microservice handlers, because a message's headers keep their case.
  const limits = table.routes.flatMap((route) => (route.kind === 'rpc' ? [] : route.limits));
  return [...new Set([...table.edgeLimits, ...limits])].flatMap((limit) =>
    appFunctionsOf(limit).flatMap((field) => {
      const source = String(limit[field]);
      const name = CAPITALISED_HEADER.exec(source)?.[1];
      if (!name || source.includes(name.toLowerCase())) return [];
      return (
        `${field} of the policy ${JSON.stringify(limit.name)} reads req.headers['${name}'], which is never set, ` +
        `because Node puts header names in lower case. Write '${name.toLowerCase()}'.`
      );
    }),
  );
}
