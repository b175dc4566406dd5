// The far end of `startWorker`.
let methods = {
  async open(subject, options) {
    const { open } = await import(`./subjects/${subject}.mjs`);
    methods = await open(options);
  },
};

process.on('message', async ({ method, parameters }) => {
  try {
    process.send({ value: await methods[method](...parameters) });
  } catch (error) {
    // rate-limiter-flexible refuses by rejecting with something that is no Error.
    process.send({ error: error.stack ?? `A check was refused: ${JSON.stringify(error)}` });
  }
});
process.on('disconnect', () => process.exit());
