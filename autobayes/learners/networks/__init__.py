"""Networks that are compiled from a graph, and trained for all the folds in one pass."""
