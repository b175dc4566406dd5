/** Colours, type, and the grid of cards. */
export const LAYOUT_STYLES = /* CSS */ `
  :root {
    color-scheme: light dark;
    --page: #f4f5f8;
    --card: #fff;
    --line: #e1e4ea;
    --text: #1a2130;
    --muted: #5f6878;
    --accent: #2f5fd0;
    --allowed: #5b8def;
    --refused: #d6383f;
    --shadow: #d98a06;
    --good: #12805c;
  }
  @media (prefers-color-scheme: dark) {
    :root {
      --page: #11141a;
      --card: #1a1f28;
      --line: #2c333f;
      --text: #e6e9ef;
      --muted: #99a2b2;
      --accent: #8cb0ff;
      --refused: #f2666c;
      --good: #4cc79a;
    }
  }
  * {
    box-sizing: border-box;
    margin: 0;
    min-width: 0;
  }
  [hidden],
  #hints:empty,
  p:empty {
    display: none !important;
  }
  body {
    max-width: 1200px;
    margin: auto;
    padding: 24px 16px;
    background: var(--page);
    color: var(--text);
    font:
      14px/1.45 system-ui,
      sans-serif;
    font-variant-numeric: tabular-nums;
    overflow-wrap: anywhere;
  }
  h1 {
    font-size: 24px;
  }
  h2 {
    font-size: 16px;
  }
  h3 {
    font-size: 14px;
  }
  header p,
  .heading p,
  .muted,
  small,
  summary {
    color: var(--muted);
  }
  small {
    display: block;
    font-size: 12.5px;
    font-weight: normal;
  }
  code,
  .client {
    font:
      600 13px/1.55 ui-monospace,
      monospace;
  }
  main,
  #hints {
    display: grid;
    gap: 16px;
  }
  main {
    margin-top: 16px;
  }

  .card,
  .notice {
    padding: 14px 16px;
    border: 1px solid var(--line);
    border-radius: 10px;
    background: var(--card);
  }
  .notice {
    --tone: var(--shadow);
    border-color: var(--tone);
    background: color-mix(in srgb, var(--tone) 8%, var(--card));
  }
  .notice.bad {
    --tone: var(--refused);
  }
  .heading {
    display: flex;
    flex-wrap: wrap;
    gap: 0 12px;
    align-items: baseline;
    justify-content: space-between;
    margin-bottom: 8px;
  }
  .tiles,
  .charts,
  .pair {
    display: grid;
    gap: 12px;
  }
  .tiles {
    grid-template-columns: repeat(4, 1fr);
  }
  .tiles strong {
    display: block;
    font-size: 24px;
  }
  .charts {
    grid-template-columns: repeat(auto-fill, minmax(min(300px, 100%), 1fr));
  }
  .pair {
    grid-template-columns: 1fr 1fr;
  }
  #idle,
  #outcome,
  #report {
    margin-top: 10px;
  }
  .bad strong,
  strong.bad,
  #outcome.bad {
    color: var(--refused);
  }
  .good strong,
  #outcome {
    color: var(--good);
  }
`;
