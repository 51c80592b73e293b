"""Enumerate, prune and name Bayesian graphs, and turn each into a plain, hashable blueprint."""
