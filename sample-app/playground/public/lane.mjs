import { WINDOW_SECONDS } from './strategies.mjs';

const KEPT_SECONDS = 40;
const STACK_WIDTH_SECONDS = 0.25;
const MARKS_IN_A_STACK = 10;

/** Times are seconds from the start of a fixed window, so that its boundaries are the multiples of its length. */
const originSeconds = Math.floor(Date.now() / 1000 / WINDOW_SECONDS) * WINDOW_SECONDS;
export const now = () => Date.now() / 1000 - originSeconds;

/** One strategy's route, and its timeline. */
export class Lane {
  constructor(strategy) {
    this.strategy = strategy;
    this.section = document.getElementById('lane').content.firstElementChild.cloneNode(true);
    this.section.id = strategy.id;
    this.track = this.section.querySelector('.track');
    this.write('h2', strategy.title);
    this.write('.about', strategy.about);
    this.clear();
    document.querySelector('main').append(this.section);
  }

  clear() {
    this.answers = [];
    this.last = undefined;
    this.counts = { admitted: 0, refused: 0 };
    this.drawMarks();
  }

  /** Sends one request, and draws its answer. `sentAt` is the same for all the requests of a burst. */
  async send(sentAt, signal) {
    const response = await fetch(`/strategies/${this.strategy.id}`, { cache: 'no-store', signal });
    await response.arrayBuffer();
    if (!response.ok && response.status !== 429) throw new Error(`The app answered ${response.status}.`);

    const header = (name) => Number(response.headers.get(name));
    const resetAt = header('X-RateLimit-Reset') - originSeconds;
    const answer = {
      outcome: response.ok ? 'admitted' : 'refused',
      sentAt,
      answeredAt: now(),
      limit: header('X-RateLimit-Limit'),
      remaining: header('X-RateLimit-Remaining'),
      resetAt,
      retryAt: response.ok ? resetAt : now() + header('Retry-After'),
    };
    this.counts[answer.outcome]++;
    this.answers = [...this.answers.filter(({ answeredAt }) => answeredAt > now() - KEPT_SECONDS), answer];
    if (!this.last || isLaterWord(answer, this.last)) this.last = answer;
    this.drawMarks();
  }

  /** Runs on every frame. */
  drawTime() {
    this.write('.last', this.last ? describe(this.last) : 'Nothing sent yet.');
    const currentWindow = Math.floor(now() / WINDOW_SECONDS);
    if (!this.strategy.hasBoundaries || currentWindow === this.currentWindow) return;
    this.currentWindow = currentWindow;
    const boundaries = [-3, -2, -1, 0, 1].map((offset) => (currentWindow + offset) * WINDOW_SECONDS);
    this.replace(
      'div',
      boundaries.map((at) => element('div', 'boundary', { at })),
    );
  }

  drawMarks() {
    const heights = new Map();
    const marks = this.timed().map(({ outcome, at, before }) => {
      const stack = `${outcome} ${Math.floor(at / STACK_WIDTH_SECONDS)}`;
      const place = heights.get(stack) ?? 0;
      heights.set(stack, place + 1);
      const level = place % MARKS_IN_A_STACK;
      return element('i', outcome, {
        at,
        level,
        column: Math.floor(place / MARKS_IN_A_STACK),
        ...(before && { before }),
      });
    });
    this.replace('i', marks);
    for (const [outcome, count] of Object.entries(this.counts))
      this.write(`output .${outcome}`, `${count} ${outcome}`);
  }

  /** Each answer at the earliest time at which it can have been decided. */
  timed() {
    const admittedAt = [];
    let allAnsweredAt = -Infinity;
    return this.answers
      .toSorted((a, b) => a.sentAt - b.sentAt)
      .map(({ outcome, sentAt, answeredAt, resetAt }) => {
        // A reset that is further off is the end of an operator's block, and says nothing of the window.
        if (this.strategy.hasBoundaries && (outcome === 'admitted' || resetAt - answeredAt <= WINDOW_SECONDS))
          return { outcome, at: clamp(sentAt, resetAt - WINDOW_SECONDS, resetAt - 0.001), before: resetAt };
        if (outcome === 'refused') return { outcome, at: sentAt };
        // An operator's reset makes room early, and no request is decided after its answer.
        allAnsweredAt = Math.max(allAnsweredAt, answeredAt);
        admittedAt.push(clamp(this.strategy.nextRoomAt(admittedAt), sentAt, allAnsweredAt));
        return { outcome, at: admittedAt.at(-1) };
      });
  }

  replace(tag, elements) {
    for (const old of this.track.querySelectorAll(tag)) old.remove();
    this.track.append(...elements);
  }

  write(selector, text) {
    const target = this.section.querySelector(selector);
    if (target.textContent !== text) target.textContent = text;
  }
}

const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

function element(tag, className, variables) {
  const made = Object.assign(document.createElement(tag), { className });
  for (const [name, value] of Object.entries(variables)) made.style.setProperty(`--${name}`, value);
  return made;
}

/** The answers to a burst arrive in any order. The one with the least left was decided last. */
function isLaterWord(answer, other) {
  if (answer.sentAt !== other.sentAt) return answer.sentAt > other.sentAt;
  return answer.outcome === 'refused' || answer.remaining < other.remaining;
}

function describe({ outcome, limit, remaining, retryAt }) {
  const last = `Last answer: ${outcome}, ${remaining} of ${limit} left.`;
  if (remaining > 0) return last;
  const waitSeconds = Math.ceil(retryAt - now());
  return `${last} ${waitSeconds > 0 ? `Wait ${waitSeconds} s.` : 'The wait is over.'}`;
}
