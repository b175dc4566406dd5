export const MAX_REQUESTS = 10;
export const WINDOW_SECONDS = 10;

/**
 * A request is decided some time between being sent and being answered, and a slow one may find a budget that
 * was empty when it left. `nextRoomAt` takes the times of the requests admitted so far, in order, and gives
 * the earliest at which the strategy can have admitted one more. A fixed window needs none: each answer says
 * which window it fell in.
 */
export const STRATEGIES = [
  {
    id: 'fixed-window',
    title: 'Fixed window',
    about: 'The whole budget returns at each dashed line, so a burst on each side of one gets 20 through.',
    hasBoundaries: true,
  },
  {
    id: 'sliding-window',
    title: 'Sliding window',
    about: 'Each request returns 10 seconds after it was made, so no 10 seconds ever hold more than 10.',
    nextRoomAt: (times) => (times.at(-MAX_REQUESTS) ?? -Infinity) + WINDOW_SECONDS,
  },
  {
    id: 'token-bucket',
    title: 'Token bucket',
    about: 'One request returns each second, so a burst is followed by an even trickle.',
    nextRoomAt: (times) =>
      Math.max(
        ...times.map(
          (at, index) => at + (times.length - index + 1 - MAX_REQUESTS) * (WINDOW_SECONDS / MAX_REQUESTS),
        ),
      ),
  },
];
