"""The one trainer, which takes a population of networks in one pass."""
