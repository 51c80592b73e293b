description: Models A to K, deterministic and variational, with the fixed settings of the AutoBayes slides.
graphs: [A, B, C, Dz, Ds, Ez, Es, Fz, Fs, Gz, Gs, H, I, Jz, Js, Kz, Ks]
patience: null
meta_learners: [logistic, mlp, transformer]
portfolio: []
# The slides give the loss and the models. The numbers here are recalled defaults, not checked against the paper.
settings:
  latent: [deterministic, gaussian]
  prior: standard
  censor: adversary
  soft_split: false
  latent_size: 64
  width: 64
  depth: 1
  head_depth: 1
  dropout: 0
  smoothing: 0
  scaling: standard
  learner: network
  weight: {estimator: 0.01, reconstruction: 0.01, divergence: 0.01, censor: 0.01}
  optimizer: adamw
  optimizer.adamw: {learning_rate: 0.001, weight_decay: 0}
  encoder.conv: {channels: 16, residual: false}
  encoder: [conv, conv1d, dense]
  front_end: waveform
  front_end.waveform: {points: 32, centred: false}
  second_front_end: none
  encoder.conv1d.channels: 32
  batch_size: 32
  length: 4
  averaging: 0
  replicas: 1
  unlabelled: 1
  augmentation.*: false
