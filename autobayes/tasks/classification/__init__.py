"""A label that is one of several classes. A prediction is their probabilities."""
