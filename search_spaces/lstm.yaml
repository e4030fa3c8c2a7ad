space:
  lstm_size: {values: [32, 64, 128], when: {encoder: [lstm, bilstm]}}
  pooling: {values: [last, max], when: {encoder: [lstm, bilstm]}}
  hidden_size: [64, 128, 256]
  batch_size: [16, 64]
  learning_rate: tag(log, interval(5e-4, 1e-2))
  dropout: interval(0, 0.5)

ablation:
  encoder: bilstm
  pooling: max
  freeze_embeddings: true

presets:
  # Sections III and IV-D. The paper used the Google News vectors: add vectors=.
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
    model.lstm_size: 1024
    model.hidden_size: 1024
