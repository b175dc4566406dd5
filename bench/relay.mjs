// A network's latency on loopback, from a relay in a process of its own.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { startWorker } from './processes.mjs';
import { median } from './rows.mjs';

/** The median round trip to an echo server, over about so long. */
async function pingMs(url, durationMs) {
  const socket = connect({ host: '127.0.0.1', port: Number(new URL(url).port), noDelay: true });
  const samples = [];
  for (const endMs = performance.now() + durationMs; samples.length === 0 || performance.now() < endMs;) {
    const sentMs = performance.now();
    socket.write('.');
    await once(socket, 'data');
    samples.push(performance.now() - sentMs);
  }
  socket.destroy();
  return median(samples);
}

/**
 * Gives a URL through which each round trip to a server takes `latencyMs` longer, and `addedMs`, which is
 * that figure as measured. The relay's own hop takes time too, so it holds a reply for a little less.
 */
export async function behindLatency(serverUrl, latencyMs, { roundMs }) {
  const echo = createServer({ noDelay: true }, (socket) => socket.pipe(socket).on('error', () => {}));
  await once(echo.listen(0, '127.0.0.1'), 'listening');
  const echoUrl = `tcp://127.0.0.1:${echo.address().port}`;
  const relay = await startWorker('relay', {});
  const relayedEchoUrl = await relay.call('relayTo', echoUrl);
  const addedWith = async (holdMs) => {
    await relay.call('holdFor', holdMs);
    return (await pingMs(relayedEchoUrl, roundMs)) - (await pingMs(echoUrl, roundMs / 4));
  };

  await addedWith(0); // Warms the relay up.
  const hopMs = (await addedWith(latencyMs)) - latencyMs;
  const addedMs = await addedWith(latencyMs - hopMs);
  echo.close();
  return { url: await relay.call('relayTo', serverUrl), addedMs };
}
