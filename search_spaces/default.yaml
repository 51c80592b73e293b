description: Every graph and inference order over one latent, after a portfolio of varied starting points.

# Tried in this order, after model A. Settings that an entry leaves out take their defaults.
portfolio:
  - {graph: A, encoder: dense, depth: 0}
  - {graph: B, augmentation.offset: true}
  - {graph: B-mix, encoder: dense, depth: 0, latent: gaussian, weight.censor: 0.3}
  - {graph: A, encoder: dense, width: 128, depth: 2, augmentation.noise: true}
  - {graph: A-mix, encoder: dense, depth: 0, augmentation.offset: true}
  - {graph: Ez, latent: gaussian, augmentation.noise: true, augmentation.offset: true}
  - {graph: A, encoder: dense, width: 128, augmentation.offset: true, length: 2.0}
  - {graph: Jz, censor: mmd, augmentation.noise: true}
  - {graph: C, augmentation.offset: true}
  - {graph: Dz, latent: gaussian}
  - {graph: DA-cRAE, augmentation.offset: true}
  - {graph: A-mix, encoder: dense, augmentation.noise: true}
  - {graph: Fz, augmentation.offset: true}
  - {graph: Es, latent: gaussian, prior: learned}
  - {graph: Gz, augmentation.noise: true}
