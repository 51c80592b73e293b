"""Other systems. `worker.py` runs one of them, in an environment of its own."""
