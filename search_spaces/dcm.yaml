space:
  filters: {values: [50, 100, 200], when: {encoder: cnn}}
  filter_width: {values: [1, 2, 3, 4, 5], when: {encoder: cnn}}
  hidden_size: [50, 100, 200]
  clique_size: [2, 3, 4, 5]
  boundary_padding: [false, true]
  learning_rate: tag(log, interval(5e-4, 1e-2))
  dropout: interval(0, 0.6)
  beam_width: {values: [1, 8, 32], when: {metric: [tau, pmr, position_accuracy]}}

ablation:
  similarity: false
  shared_filters: {values: true, when: {encoder: cnn}}
  boundary_padding: true
  freeze_embeddings: true
  clique_size: [2, 5]
  dropout: 0
  negative_sampling: [nearby, replace]
  word_dropout: 0.3

presets:
  # Section 4.1. Three documents make about 500 cliques. The paper gives no learning rate.
  paper:
    data.dimensions: 50
    model.filters: 100
    model.filter_width: 4
    model.clique_size: 3
    model.optimizer: sgd
    model.learning_rate: 0.3
    model.batch_size: 3
    model.epochs: 20
    model.dropout: 0
    model.averaging: 0
  # The best variant in three folds of the accidents' training documents, for as many epochs as they preferred.
  tuned:
    model.dropout: 0.6
    model.epochs: 12
    model.patience: 0
