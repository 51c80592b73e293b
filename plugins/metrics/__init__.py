"""The scores that a search can aim at."""
