import { hash } from 'node:crypto';
import { BODY, SCRIPT, STYLES } from './assets.js';

/**
 * The dashboard's HTML, with its styles and script inlined. It holds no data: the script fetches JSON and inserts it as
 * text nodes.
 */
export const PAGE = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Rate limits</title>
<link rel="icon" href="data:,">
<style>${STYLES}</style>
${BODY}
<script type="module">${SCRIPT}</script>
</html>`;

const sourceOf = (inline: string): string => `'sha256-${hash('sha256', inline, 'base64')}'`;

export const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  `script-src ${sourceOf(SCRIPT)}`,
  `style-src ${sourceOf(STYLES)}`,
  "connect-src 'self'",
  'img-src data:',
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join('; ');
