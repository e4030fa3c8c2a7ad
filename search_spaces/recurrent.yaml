space:
  clique_size: [3, 5, 7]
  hidden_size: [50, 100, 200]
  freeze_embeddings: [false, true]
  learning_rate: tag(log, interval(1e-3, 2e-2))
  dropout: interval(0, 0.5)
  beam_width: {values: [1, 8, 32], when: {metric: [tau, pmr, position_accuracy]}}

ablation:
  identity_start: false
  boundary_padding: false
  freeze_embeddings: true
  clique_size: 5

presets:
  # A random start, AdaGrad and no dropout. The learning rate is our choice.
  paper:
    model.hidden_size: 100
    model.identity_start: false
    model.optimizer: adagrad
    model.learning_rate: 0.03
    model.dropout: 0
    model.averaging: 0
