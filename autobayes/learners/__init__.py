"""Ways to fit the members of an ensemble, and the trial function that every executor calls."""
