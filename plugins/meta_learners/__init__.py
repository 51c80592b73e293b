"""Ways to combine the members of an ensemble."""
