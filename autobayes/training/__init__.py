"""The one trainer, and the trial function that every executor calls."""
