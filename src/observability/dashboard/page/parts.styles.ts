/** Charts, lists and controls, and what changes on a narrow screen. */
export const PARTS_STYLES = /* CSS */ `
  .allowed {
    --series: var(--allowed);
  }
  .refused {
    --series: var(--refused);
  }
  .shadowRefused {
    --series: var(--shadow);
  }
  .legend {
    display: flex;
    flex-wrap: wrap;
    gap: 0 12px;
    margin-bottom: 6px;
    font-size: 12.5px;
  }
  .legend span::before {
    content: '';
    display: inline-block;
    width: 8px;
    height: 8px;
    margin-right: 5px;
    border-radius: 2px;
    background: var(--series);
  }
  .bars {
    display: flex;
    gap: 1px;
    height: 84px;
    border-top: 1px dashed var(--line);
    border-bottom: 1px solid var(--line);
  }
  .bars > div {
    display: flex;
    flex: 1;
    flex-direction: column-reverse;
  }
  .bars > div:hover {
    background: var(--line);
  }
  .bars i {
    min-height: 1px;
    background: var(--series);
  }
  .axis {
    display: flex;
    justify-content: space-between;
    margin-top: 2px;
  }

  .rows {
    padding: 0;
    list-style: none;
  }
  .rows:empty::after {
    content: attr(data-empty);
    color: var(--muted);
  }
  .rows > li {
    display: flex;
    gap: 4px 16px;
    align-items: center;
    padding: 7px 0;
    border-top: 1px solid var(--line);
  }
  .rows > li > div {
    flex: 1;
  }
  .rows > li > strong {
    flex: none;
  }
  #routes > li {
    align-items: start;
  }
  #routes p + p {
    margin-top: 4px;
  }
  .method {
    margin-right: 8px;
    color: var(--accent);
  }
  meter {
    display: block;
    width: 100%;
    max-width: 260px;
    height: 12px;
  }
  summary {
    padding: 6px 0;
    cursor: pointer;
  }

  .controls,
  .actions {
    display: flex;
    flex-wrap: wrap;
    gap: 8px;
    align-items: center;
  }
  .actions {
    flex: none;
  }
  #report .controls {
    margin-bottom: 8px;
  }
  #client,
  #subject {
    flex: 1 1 200px;
  }
  input,
  select,
  button {
    padding: 6px 12px;
    border: 1px solid var(--line);
    border-radius: 7px;
    background: var(--card);
    color: inherit;
    font: inherit;
  }
  button {
    cursor: pointer;
  }
  button:hover {
    border-color: currentColor;
  }
  .primary {
    border-color: var(--accent);
    background: var(--accent);
    color: var(--card);
    font-weight: 600;
  }
  .danger {
    color: var(--refused);
  }
  .client {
    padding: 0;
    border: 0;
    background: none;
    color: var(--accent);
    text-align: left;
  }
  .client:hover {
    text-decoration: underline;
  }

  @media (max-width: 720px) {
    .tiles {
      grid-template-columns: 1fr 1fr;
    }
    .pair {
      grid-template-columns: 1fr;
    }
    #routes > li,
    #report li {
      flex-direction: column;
      align-items: stretch;
    }
  }
`;
