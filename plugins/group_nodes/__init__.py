"""Variables that have one value for each group."""
