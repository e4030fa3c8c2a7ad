space:
  filters: {values: [64, 128, 256], when: {encoder: cnn}}
  lstm_size: {values: [32, 64, 128], when: {encoder: [lstm, bilstm]}}
  hidden_size: [64, 128, 256]
  batch_size: [16, 64]
  learning_rate: tag(log, interval(5e-4, 1e-2))
  dropout: interval(0, 0.5)
  context_size: {values: [32, 64, 128], when: {paragraph_vector: true}}
  layers: [1, 2, 3]

ablation:
  paragraph_vector: false
  priming: false
  sentence_count: false

presets:
  # As in the authors' code, which departs from section III. The paper used the Google News vectors: add vectors=.
  paper:
    data.dimensions: 300
    model.freeze_embeddings: true
    model.batch_size: 128
    model.epoch_steps: 100
    model.epochs: 150
    model.patience: 10
    model.dropout: 0
    model.averaging: 0
    model.learning_rate: 1e-3
    model.encoder: bilstm
    model.pooling: last
    model.lstm_size: 500
    model.hidden_size: 500
    model.layers: 5
    model.context_size: 500
    model.priming: true
