"""A label that is a number. A prediction is its mean, and the two ends of a 90% interval."""
