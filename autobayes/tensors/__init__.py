"""What every part that computes shares: saved state, moments, noise and hardware."""
