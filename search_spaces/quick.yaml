description: A few small networks of the most useful graphs, for a first look.
graphs: [A, B, A-mix, B-mix, Ez]
patience: 10
meta_learners: [average, greedy]
settings:
  width: [64, 32]
  length: {low: 0.3, high: 1.0, default: 0.5, log: true}
  replicas: 1
  encoder: [conv, dense, kernel]
