space:
  filters: {values: [64, 128, 256], when: {encoder: cnn}}
  lstm_size: {values: [32, 64, 128], when: {encoder: [lstm, bilstm]}}
  hidden_size: [64, 128, 256]
  layers: [1, 2, 3]
  batch_size: [16, 64]
  learning_rate: tag(log, interval(5e-4, 1e-2))
  dropout: interval(0, 0.3)

ablation:
  word_links: false
  layers: 0
  head: pairwise

presets:
  # Fine-tunes a BERT of two layers; it suits a laptop.
  tiny:
    model.pretrained: google/bert_uncased_L-2_H-128_A-2
    model.pretrained_rate: 5e-4
    model.learning_rate: 2e-3
  # A frozen encoder runs once, when the corpus is prepared.
  minilm:
    data.sentence_vectors: sentence-transformers/all-MiniLM-L6-v2
    model.encoder: precomputed
    model.learning_rate: 2e-3
    model.dropout: 0.1
  gpu:
    model.pretrained: FacebookAI/roberta-base
    model.pretrained_rate: 3e-5
    model.learning_rate: 5e-4
    model.hidden_size: 512
    model.heads: 8
    model.pair_size: 256
    model.dropout: 0.1
    model.batch_size: 32
    model.epoch_steps: 1000
    model.epochs: 14
