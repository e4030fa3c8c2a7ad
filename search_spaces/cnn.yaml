space:
  filters: {values: [64, 128, 256], when: {encoder: cnn}}
  filter_width: {values: [2, 3, 4, 5], when: {encoder: cnn}}
  hidden_size: [64, 128, 256]
  batch_size: [16, 64]
  learning_rate: tag(log, interval(5e-4, 1e-2))
  dropout: interval(0, 0.5)

ablation:
  freeze_embeddings: true
  filter_width: [1, 5]
  dropout: 0

presets:
  # Sections III and IV-C. The paper used the Google News vectors: add vectors=.
  paper:
    data.dimensions: 300
    model.freeze_embeddings: true
    model.batch_size: 128
    model.epoch_steps: 100
    model.epochs: 150
    model.patience: 10
    model.dropout: 0
    model.averaging: 0
    model.learning_rate: 1e-4
    model.weight_decay: 1e-4
    model.filters: 1024
    model.filter_width: 3
    model.hidden_size: 1024
