description: Every distinct network over one latent, each tried once before any is tuned. It never stops early.
explore: 1.0
patience: null
