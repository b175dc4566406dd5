import { Controller } from '@nestjs/common';
import { initContract } from '@ts-rest/core';
import { TsRestHandler, tsRestHandler } from '@ts-rest/nest';
import { RateLimit } from 'nestjs-rate-limits';
import { assertStatuses, test, withApp } from './harness.js';

const c = initContract();
const route = (path: string) => ({ method: 'GET', path, responses: { 200: c.type<string>() } }) as const;
const posts = c.router({ list: route('/posts'), top: route('/posts/top') });
const tags = c.router({ list: route('/tags') });
const answer = async () => ({ status: 200, body: 'ok' }) as const;

@Controller()
class BlogController {
  @RateLimit(1, 60)
  @TsRestHandler(posts)
  posts(): unknown {
    return tsRestHandler(posts, { list: answer, top: answer });
  }

  @TsRestHandler(tags)
  @RateLimit(1, 60)
  tags(): unknown {
    return tsRestHandler(tags, { list: answer });
  }
}

test('ts-rest: each route of a handler is limited, whichever decorator comes first', () =>
  withApp({ controllers: [BlogController] }, async (url) => {
    for (const path of ['posts', 'posts/top', 'tags']) await assertStatuses(`${url}/${path}`, [200, 429]);
  }));
