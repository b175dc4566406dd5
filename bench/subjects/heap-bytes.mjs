/** What the process holds on to, garbage left out. */
export function heapBytes() {
  globalThis.gc();
  globalThis.gc(); // Array buffers are freed in the background, which the second collection waits for.
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}
