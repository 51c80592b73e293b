"""Ways of fitting model A without a network."""
