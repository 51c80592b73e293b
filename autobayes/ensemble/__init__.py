"""Stack out-of-fold predictions, calibrate, estimate, and predict."""
