"""The causal Markov mesh prior, in which a label depends on the ones above and to its left."""
