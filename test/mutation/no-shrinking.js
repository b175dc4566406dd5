// Any counterexample kills a mutant, and the search for the smallest is slow.
require('fast-check').configureGlobal({ endOnFailure: true });
