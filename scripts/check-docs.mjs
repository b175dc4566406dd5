// Compiles the docs' examples against the built package, and follows their relative links.
// Arguments: the pages to check. Default: all.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { marked } from 'marked';
import { compileTogether } from './compile.mjs';

/** A page's Markdown tokens of one type, at any depth. */
function tokensOf(page, type) {
  const tokens = [];
  marked.walkTokens(marked.lexer(readFileSync(page, 'utf8')), (token) => tokens.push(token));
  return tokens.filter((token) => token.type === type);
}

/** A page's TypeScript blocks, each with the line of its opening fence. */
function examplesOf(page) {
  const fences = readFileSync(page, 'utf8')
    .split('\n')
    .flatMap((text, index) => (/^[\s>]*(`{3,}|~{3,})\s*(ts|typescript)\b/.test(text) ? [index + 1] : []));
  return tokensOf(page, 'code')
    .filter(({ lang = '' }) => /^(ts|typescript)\b/.test(lang))
    .map(({ text }, index) => ({ page, line: fences[index], text }));
}

/** An example that declares `RateLimitTypes` would change the types of the others, so it is compiled alone. */
function compile(examples) {
  const alone = examples.filter(({ text }) => text.includes('declare module'));
  const groups = [
    examples.filter((example) => !alone.includes(example)),
    ...alone.map((example) => [example]),
  ];
  return groups.flatMap((group) =>
    compileTogether(new Map(group.map((example, index) => [resolve(`example-${index}.mts`), example]))),
  );
}

/** The anchors that GitHub gives a page's headings. A repeated one gets `-1`, `-2` and so on. */
function anchorsOf(page) {
  const textOf = (token) => token.tokens?.map(textOf).join('') ?? token.raw;
  const slugs = tokensOf(page, 'heading').map((heading) =>
    textOf(heading)
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlier === 0 ? slug : `${slug}-${earlier}`;
  });
}

/** A page's relative links and images, in Markdown or HTML. */
function linksOf(page) {
  const inMarkdown = [...tokensOf(page, 'link'), ...tokensOf(page, 'image')].map(({ href }) => href);
  const inHtml = tokensOf(page, 'html').flatMap(({ raw }) => raw.match(/(?<=\b(src|href)=")[^"]+/g) ?? []);
  return [...inMarkdown, ...inHtml].filter((href) => !URL.canParse(href)).map((href) => ({ page, href }));
}

function isBroken({ page, href }) {
  const [path, anchor] = href.split('#').map(decodeURIComponent);
  const target = path ? join(dirname(page), path) : page;
  if (!existsSync(target)) return true;
  return Boolean(anchor) && target.endsWith('.md') && !anchorsOf(target).includes(anchor);
}

const named = process.argv.slice(2);
const all = ['README.md', ...readdirSync('docs').map((name) => `docs/${name}`)];
const pages = named.length > 0 ? named : all.filter((path) => path.endsWith('.md'));
const examples = pages.flatMap(examplesOf);
const links = pages.flatMap(linksOf);
const problems = [
  ...compile(examples),
  ...links.filter(isBroken).map(({ page, href }) => `${page}: the link to ${href} leads nowhere.`),
];

for (const problem of problems) console.error(problem);
console.log(
  `${pages.length} pages, ${examples.length} examples, ${links.length} links: ${problems.length} problems.`,
);
process.exitCode = problems.length > 0 ? 1 : 0;
