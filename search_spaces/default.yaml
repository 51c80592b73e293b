description: Every graph and inference order over one latent, after a portfolio of varied starting points.

# Tried in this order, after model A. An entry takes the best front ends and adapters so far unless it names its own.
# A graph other than A also takes the best trial's augmentations. Other settings take their defaults.
portfolio:
  - {when: signal, front_end: waveform, depth: 0, augmentation: {noise: true, noise.strength: 0.5}}
  - when: signal
    front_end: statistics
    second_front_end: covariance
    width: 128
    augmentation: {noise: true, noise.strength: 1.0, offset: true, drop: true}
  - when: signal
    front_end: statistics
    second_front_end: band_power
    width: 128
    augmentation: {noise: true, noise.strength: 0.5, offset: true, gain: true, gain.strength: 0.3}
  - when: signal
    front_end: covariance
    front_end.covariance.shrinkage: 0.2
    alignment: recentre
    depth: 0
    optimizer.adamw.learning_rate: 0.001
    augmentation: {noise: true, noise.strength: 1.5}
  - when: [signal, adapt]
    front_end: covariance
    alignment: recentre
    adapter: none
    depth: 0
    augmentation: {noise: true, noise.strength: 1.0}
  - {when: signal, front_end: random_kernels, second_front_end: statistics, augmentation: {noise: true, noise.strength: 0.7}}
  - {graph: A, encoder: dense, depth: 0}
  - {graph: B, augmentation.offset: true}
  - {graph: B-mix, encoder: dense, depth: 0, latent: gaussian, weight.censor: 0.3}
  - {graph: A, encoder: dense, width: 128, depth: 2, augmentation.noise: true}
  - {when: unlabelled, graph: Ez, unlabelled: 1, weight.reconstruction: 1.0}
  - {when: adapt, graph: Cy, adapter: context, encoder: dense, width: 128, depth: 2, augmentation.offset: true}
  - {graph: A-mix, encoder: dense, depth: 0, augmentation.offset: true}
  - {when: signal, encoder: conv1d, length: 0.7, augmentation.shift.share: 0.1}
  - {graph: A, encoder: dense, width: 128, depth: 2, length: 1.5, augmentation: {noise: true, offset: true, offset.strength: 0.7}}
  - {when: adapt, adapter: standardise, adapter.standardise.power: 0, encoder: dense, width: 128, augmentation.noise: true}
  - {graph: Ez, latent: gaussian}
  - {graph: Jz, censor: mmd}
  - {when: unlabelled, graph: H, unlabelled: 1, latent: gaussian, weight.reconstruction: 1.0}
  - {graph: C}
  - {graph: Dz, latent: gaussian}
  - {when: signal, encoder: eegnet, length: 0.5}
  - {graph: DA-cRAE}
  - {graph: A-mix, encoder: dense, augmentation.noise: true}
  - {graph: Fz}
  - {graph: Es, latent: gaussian, prior: learned}
