// The sample app's own entry point, in a process that ends with the test that forked it.
import '../../sample-app/main.js';

process.on('disconnect', () => process.exit());
