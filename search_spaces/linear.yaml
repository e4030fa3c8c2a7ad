space:
  unigrams: [1000, 3000, 6000]
  bigrams: [0, 2000, 4000]
  trigrams: [0, 1000]
  penalty: tag(log, interval(0.1, 1000))

ablation:
  unigrams: 0
  bigrams: 0
  trigrams: 0
  token_count: false

presets:
  # Section IV-A: plain least squares.
  paper:
    model.unigrams: 3000
    model.bigrams: 2000
    model.trigrams: 1000
    model.penalty: 1e-6
