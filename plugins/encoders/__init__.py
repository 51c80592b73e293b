"""Networks that turn a measurement into features, with their decoders."""
