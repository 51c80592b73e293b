"""Learn the order of the default portfolio from the suite."""
