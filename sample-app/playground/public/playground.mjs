/* global document, requestAnimationFrame */
const BURST = 15;
const WINDOW_SECONDS = 10;
const SHOWN_SECONDS = 30;
const MARKS_IN_A_STACK = 10;

const STRATEGIES = [
  [
    'fixed-window',
    'Fixed window',
    'The whole budget returns at each dashed line, so a burst on each side of one gets 20 through.',
  ],
  [
    'sliding-window',
    'Sliding window',
    'Each request returns 10 seconds after it was made, so no 10 seconds ever hold more than 10.',
  ],
  [
    'token-bucket',
    'Token bucket',
    'One request returns each second, so a burst is followed by an even trickle.',
  ],
];

const byId = (id) => document.getElementById(id);
/** Times count from the start of a fixed window, so that its boundaries are the multiples of its length. */
const originMs = Date.now() - (Date.now() % (WINDOW_SECONDS * 1000));
const now = () => (Date.now() - originMs) / 1000;

/** One strategy's route, and its timeline. */
class Lane {
  constructor([id, title, about]) {
    this.section = Object.assign(byId('lane').content.firstElementChild.cloneNode(true), { id });
    this.track = this.section.querySelector('.track');
    this.write('h2', title);
    this.write('.about', about);
    this.clear();
    document.querySelector('main').append(this.section);
  }

  clear() {
    this.counts = { admitted: 0, refused: 0 };
    for (const mark of this.track.querySelectorAll('i')) mark.remove();
    this.showCounts('');
  }

  /** Sends requests at once, and stacks their marks. */
  async send(count) {
    const at = now();
    const stacked = { admitted: 0, refused: 0 };
    const sendOne = async () => {
      const response = await fetch(`/strategies/${this.section.id}`, { cache: 'no-store' });
      await response.arrayBuffer();
      if (!response.ok && response.status !== 429) throw new Error(`the app answered ${response.status}`);
      const outcome = response.ok ? 'admitted' : 'refused';
      const place = stacked[outcome]++;
      const mark = this.place('i', outcome, at);
      mark.style.setProperty('--level', place % MARKS_IN_A_STACK);
      mark.style.marginLeft = `${-7 * Math.floor(place / MARKS_IN_A_STACK)}px`;
      this.counts[outcome]++;
      // The answers to a burst arrive in any order, and a refusal is the last word.
      if (response.ok && stacked.refused > 0) return this.showCounts();
      this.showCounts(
        response.ok
          ? `X-RateLimit-Remaining: ${response.headers.get('X-RateLimit-Remaining')}`
          : `429, Retry-After: ${response.headers.get('Retry-After')}`,
      );
    };
    await Promise.all(Array.from({ length: count }, sendOne));
  }

  place(tag, className, at) {
    for (const old of [...this.track.children])
      if (old.at < at - SHOWN_SECONDS - WINDOW_SECONDS) old.remove();
    const element = Object.assign(document.createElement(tag), { className, at });
    element.style.setProperty('--at', at);
    return this.track.appendChild(element);
  }

  showCounts(lastAnswer) {
    for (const [outcome, count] of Object.entries(this.counts))
      this.write(`output .${outcome}`, `${count} ${outcome}`);
    if (lastAnswer !== undefined) this.write('.last', lastAnswer);
  }

  write(selector, text) {
    this.section.querySelector(selector).textContent = text;
  }
}

const lanes = STRATEGIES.map((strategy) => new Lane(strategy));
let stream;
let nextBoundary = -SHOWN_SECONDS;

async function send(count) {
  try {
    await Promise.all(lanes.map((lane) => lane.send(count)));
    byId('trouble').textContent = '';
  } catch (error) {
    byId('trouble').textContent = `A request failed: ${error.message}.`;
    setStreaming(false);
  }
}

function setStreaming(on) {
  clearInterval(stream);
  stream = on ? setInterval(send, 1000 / byId('rate').value, 1) : undefined;
  byId('stream').ariaPressed = on;
}

function draw() {
  document.body.style.setProperty('--now', now());
  for (; nextBoundary <= now() + WINDOW_SECONDS; nextBoundary += WINDOW_SECONDS)
    lanes[0].place('div', 'boundary', nextBoundary);
  requestAnimationFrame(draw);
}

byId('burst').onclick = () => send(BURST);
byId('stream').onclick = () => setStreaming(!stream);
byId('rate').onchange = () => setStreaming(Boolean(stream));
byId('clear').onclick = () => lanes.forEach((lane) => lane.clear());
draw();
