"""Stack out-of-fold predictions, and predict with the saved result."""
