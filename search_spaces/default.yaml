description: Every graph and inference order over one latent, after a portfolio of varied starting points.

# Tried in this order, after model A. An entry takes the best front ends, adapters and scaling so far unless it names
# its own. A graph other than A also takes the best trial's augmentations. Other settings take their defaults.
portfolio:
  - {when: signal, front_end: waveform, solver: discriminant}
  - {when: signal, front_end: statistics, second_front_end: covariance, solver: discriminant}
  - {when: signal, front_end: statistics, second_front_end: band_power, solver: discriminant}
  - {when: [signal, adapt], front_end: covariance, alignment: recentre, adapter: none, solver: discriminant}
  - {when: table, solver: discriminant, scaling: relevance}
  - {when: table, graph: B, width: 128, censor: none, weight.reconstruction: 1.0, scaling: standard, augmentation.noise: true}
  - {when: table, encoder: kernel, encoder.kernel: {linear: true, frequency: 1.0}, scaling: relevance}
  - {when: table, solver: discriminant, solver.discriminant.shrinkage: 0.03, scaling: rank}
  - {when: table, encoder: boosting}
  - {encoder: kernel, encoder.kernel: {linear: true, frequency: 0.8}, scaling: standard}
  - {when: signal, front_end: covariance, front_end.covariance.bank: true, alignment: recentre, solver: discriminant}
  - {when: signal, width: 128, smoothing: 0.1, augmentation: {gain: true, gain.strength: 0.3, drop: true, drop.share: 0.1}}
  - {when: table, width: 128, smoothing: 0.1, scaling: rank}
  - {when: signal, graph: B, width: 128, censor: none, weight.reconstruction: 1.0, augmentation.noise: true}
  - {when: image, graph: B}
  - {encoder: dense, width: 128, optimizer.adamw.weight_decay: 0.5, augmentation: {noise: true, noise.strength: 0.8}}
  - {encoder: dense, width: 128, scaling: relevance, augmentation: {noise: true, offset: true, offset.strength: 0.5}}
  - {when: table, solver: discriminant, scaling: standard}
  - {graph: B-mix, encoder: dense, depth: 0, latent: gaussian, weight.censor: 0.3}
  - {encoder: dense, depth: 2, smoothing: 0.1, augmentation: {noise: true, offset: true, offset.strength: 0.7}}
  - {when: table, encoder: forest}
  - {when: signal, encoder: kernel, encoder.kernel: {linear: true, frequency: 1.2}, scaling: relevance}
  - {when: signal, front_end: covariance, second_front_end: band_power, solver: discriminant, solver.discriminant.shrinkage: 0.6}
  - {graph: A-mix, encoder: dense, depth: 0, augmentation: {noise: false, offset: true}}
  - {graph: B, width: 128, latent: gaussian, augmentation: {noise: true, noise.strength: 0.3, offset: true, offset.strength: 0.5}}
  - {when: unlabelled, graph: Ez, unlabelled: 1, weight.reconstruction: 1.0}
  - {when: adapt, adapter: standardise, adapter.standardise.power: 0, encoder: dense, width: 128, augmentation.noise: true}
  - {when: signal, encoder: conv1d, optimizer: muon, length: 0.5, augmentation: {shift.share: 0.3, remix: true}}
  - {when: signal, front_end: random_kernels, second_front_end: statistics, solver: discriminant}
  - {when: signal, encoder: eegnet, length: 0.4, smoothing: 0, optimizer.adamw.learning_rate: 0.005}
  - {when: table, encoder: kernel, encoder.kernel.frequency: 1.0, solver.discriminant.shrinkage: 0.7}
  - {encoder: dense, width: 128, depth: 2, length: 2, optimizer.adamw.learning_rate: 0.01}
  - {when: adapt, graph: Cy, adapter: context, encoder: dense, width: 128, depth: 2, augmentation.offset: true}
  - {graph: B, width: 128, augmentation: {offset: true, offset.strength: 0.7}}
  - {graph: A-mix, encoder: dense, width: 128, augmentation: {noise: true, offset: true, offset.strength: 0.5}}
  - {graph: Ez, latent: gaussian}
  - {graph: Jz, censor: mmd}
  - {when: unlabelled, graph: H, unlabelled: 1, latent: gaussian, weight.reconstruction: 1.0}
  - {graph: C}
  - {graph: Dz, latent: gaussian}
  - {graph: DA-cRAE}
  - {graph: Fz}
  - {graph: Es, latent: gaussian, prior: learned}
