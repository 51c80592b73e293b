"""Unusual rows: what detectors read, their contract, how a run gets and uses one, and how they are compared."""
