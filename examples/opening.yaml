space:
  words: [1, 2, 3, 5]
  learning_rate: tag(log, interval(1e-3, 2e-2))
ablation:
  words: 0
  contrast: false
