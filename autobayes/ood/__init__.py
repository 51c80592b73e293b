"""What detectors of unusual rows read, their contract, and how they are scored."""
