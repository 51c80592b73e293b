"""Fixed features of signals. None depends on the units, once features are standardised."""
