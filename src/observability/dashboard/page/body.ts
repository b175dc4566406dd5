/** No input has a name, so that no form submission could put a key in a URL. */
export const BODY = /* HTML */ `
  <header>
    <h1>Rate limits</h1>
    <p>
      Traffic figures are from this process<span id="process"></span>, over the last hour.
      <span id="reach">Look-ups, resets and blocks act on the shared store.</span>
    </p>
  </header>
  <main>
    <p id="trouble" class="notice bad" role="alert" hidden></p>
    <div id="tiles" class="tiles"></div>
    <div id="hints"></div>

    <section aria-labelledby="policies-title">
      <div class="heading">
        <h2 id="policies-title">Policies</h2>
        <p>Requests in each minute</p>
      </div>
      <div id="charts" class="charts"></div>
      <p id="idle" class="muted"></p>
    </section>

    <div class="pair">
      <section class="card" aria-labelledby="refused-title">
        <div class="heading">
          <h2 id="refused-title">Most refused</h2>
          <p>Refusals</p>
        </div>
        <ul id="refused" class="rows" data-empty="Nobody has been refused."></ul>
      </section>
      <section class="card" aria-labelledby="near-title">
        <div class="heading">
          <h2 id="near-title">Near their limit</h2>
          <p>Requests with 20% or less left</p>
        </div>
        <ul id="near" class="rows" data-empty="Nobody else has come close."></ul>
      </section>
    </div>

    <section id="lookup" class="card" aria-labelledby="lookup-title">
      <div class="heading"><h2 id="lookup-title">Look up a client</h2></div>
      <form id="query" class="controls">
        <input
          id="client"
          type="text"
          aria-label="Client"
          placeholder="IP address, key or fingerprint"
          required
          autocomplete="off"
          autocapitalize="off"
          spellcheck="false"
        />
        <button class="primary">Look up</button>
        <label><input id="as-key" type="checkbox" /> It is a key, exactly as typed</label>
      </form>
      <p id="outcome" role="status"></p>
      <div id="report" hidden>
        <div class="controls">
          <h3 id="subject"></h3>
          <select id="seconds" aria-label="Length of a block">
            <option value="300">Blocks last 5 minutes</option>
            <option value="3600" selected>Blocks last 1 hour</option>
            <option value="86400">Blocks last 1 day</option>
            <option value="2592000">Blocks last 30 days</option>
          </select>
          <span id="all-actions" class="actions"></span>
        </div>
        <ul id="used" class="rows" data-empty="Nothing is spent."></ul>
        <details>
          <summary id="unused-title"></summary>
          <ul id="unused" class="rows"></ul>
        </details>
      </div>
    </section>

    <section class="card" aria-labelledby="routes-title">
      <div class="heading">
        <h2 id="routes-title">Routes</h2>
        <input id="filter" type="search" aria-label="Filter routes" placeholder="Filter" />
      </div>
      <ul id="routes" class="rows" data-empty="No routes."></ul>
    </section>
  </main>
`;
