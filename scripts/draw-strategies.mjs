// Draws docs/images/strategies.svg from the built package's own decisions: node scripts/draw-strategies.mjs
import { writeFileSync } from 'node:fs';
import { NestFactory } from '@nestjs/core';
import { RateLimitModule, RateLimitService } from 'nestjs-rate-limits';
import { ManualClock } from 'nestjs-rate-limits/testing';

const TIMES_MS = Array.from({ length: 75 }, (_, index) => 7500 + 250 * index);
const [ADMITTED, REFUSED, MUTED] = ['#1a7f64', '#d9a79a', '#59636e'];

const xOf = (ms) => Math.round(130 + (ms - 6000) * 0.034);
const text = (x, y, content, attributes = '') => `<text x="${x}" y="${y}" ${attributes}>${content}</text>`;

const clock = new ManualClock(0);
const limiter = RateLimitModule.forRoot({ maxRequests: 10, windowSeconds: 10, clock: clock.now });
const service = (await NestFactory.createApplicationContext(limiter, { logger: false })).get(
  RateLimitService,
);

const marks = [];
for (const seconds of [10, 15, 20, 25]) {
  const x = xOf(seconds * 1000);
  marks.push(`<path d="M${x} 62V200" stroke="${seconds % 10 ? '#e6e9ed' : '#8c959f'}"/>`);
  marks.push(text(x, 218, `${seconds} s`, `text-anchor="middle" fill="${MUTED}"`));
}
for (const [row, strategy] of ['fixedWindow', 'slidingWindow', 'tokenBucket'].entries()) {
  const y = 86 + 46 * row;
  marks.push(text(16, y + 4, strategy, 'font-weight="bold"'));
  for (const ms of TIMES_MS) {
    clock.set(ms);
    const { allowed } = await service.consume('client', { strategy });
    const [height, fill] = allowed ? [26, ADMITTED] : [6, REFUSED];
    marks.push(
      `<rect x="${xOf(ms) + 1}" y="${y - height / 2}" width="6" height="${height}" fill="${fill}"/>`,
    );
  }
}

writeFileSync(
  new URL('../docs/images/strategies.svg', import.meta.url),
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 840 232" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" fill="#fff"/>
${text(16, 26, 'Four requests a second against a limit of 10 in 10 s', 'font-size="16" font-weight="bold"')}
${text(16, 46, 'Tall marks are admitted, short ones refused. Fixed windows begin at 10 s and 20 s.', `fill="${MUTED}"`)}
${marks.join('\n')}
</svg>
`,
);
