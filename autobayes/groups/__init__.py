"""Inference over the rows of one group."""
