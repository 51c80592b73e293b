"""Scores of predictions, with intervals over groups."""
