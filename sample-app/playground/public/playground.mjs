import { Lane, now } from './lane.mjs';
import { STRATEGIES } from './strategies.mjs';

const BURST = 15;
const TIMEOUT_SECONDS = 5;
const PROBE_MS = 1000;

const byId = (id) => document.getElementById(id);
const lanes = STRATEGIES.map((strategy) => new Lane(strategy));

let stream;
/** Aborts the requests in flight. */
let run = new AbortController();
let isAppAway = false;

async function send(count) {
  const sentAt = now();
  const signal = AbortSignal.any([run.signal, AbortSignal.timeout(TIMEOUT_SECONDS * 1000)]);
  try {
    await Promise.all(
      Array.from({ length: count }, () => lanes.map((lane) => lane.send(sentAt, signal))).flat(),
    );
    byId('trouble').textContent = '';
  } catch (error) {
    const cause = signal.aborted ? signal.reason : error;
    if (cause.name === 'TimeoutError')
      await waitForApp(`The app did not answer in ${TIMEOUT_SECONDS} seconds.`);
    else if (cause.name === 'TypeError') await waitForApp('The app cannot be reached.');
    else if (cause.name !== 'AbortError') byId('trouble').textContent = cause.message;
  }
}

/** Holds the stream back until the app answers again, so that requests do not pile up. */
async function waitForApp(problem) {
  if (isAppAway) return;
  isAppAway = true;
  abortRequests();
  byId('trouble').textContent = `${problem} Waiting for it to come back.`;
  const probe = () =>
    fetch('/playground', {
      method: 'HEAD',
      cache: 'no-store',
      signal: AbortSignal.timeout(TIMEOUT_SECONDS * 1000),
    });
  do await new Promise((resolve) => setTimeout(resolve, PROBE_MS));
  while (!(await probe().catch(() => undefined))?.ok);
  isAppAway = false;
  byId('trouble').textContent = '';
}

function abortRequests() {
  run.abort();
  run = new AbortController();
}

function setStreaming(on) {
  clearInterval(stream);
  stream = on ? setInterval(() => isAppAway || send(1), 1000 / byId('rate').value) : undefined;
  byId('stream').ariaPressed = on;
}

function draw() {
  document.body.style.setProperty('--now', now());
  for (const lane of lanes) lane.drawTime();
  requestAnimationFrame(draw);
}

byId('one').onclick = () => send(1);
byId('burst').onclick = () => send(BURST);
byId('stream').onclick = () => setStreaming(!stream);
byId('rate').onchange = () => setStreaming(Boolean(stream));
byId('clear').onclick = () => {
  // An answer that is still on its way would otherwise be drawn on the empty chart.
  abortRequests();
  for (const lane of lanes) lane.clear();
};
byId('stop').onclick = () => {
  setStreaming(false);
  abortRequests();
};
draw();
