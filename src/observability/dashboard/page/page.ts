import { hash } from 'node:crypto';
import { BODY } from './body.js';
import { CHART_SCRIPT } from './chart.script.js';
import { COMMON_SCRIPT } from './common.script.js';
import { LAYOUT_STYLES } from './layout.styles.js';
import { LOOKUP_SCRIPT } from './lookup.script.js';
import { OVERVIEW_SCRIPT } from './overview.script.js';
import { PARTS_STYLES } from './parts.styles.js';
import { ROUTES_SCRIPT } from './routes.script.js';

// The page is strings in modules, so that it survives either build and any bundler.
const STYLES = LAYOUT_STYLES + PARTS_STYLES;
const SCRIPT = [COMMON_SCRIPT, CHART_SCRIPT, LOOKUP_SCRIPT, ROUTES_SCRIPT, OVERVIEW_SCRIPT].join('');

/** The same for every app and request: all data arrives as JSON, and enters the page as text nodes. */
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
