space:
  frozen_share: [0.5, 1.0]
  learning_rate: tag(log, interval(3e-4, 3e-3))
  passage_size: [3, 4, 6]
  hard_negatives: [1, 2, 4]
  sentence_weight: [0.3, 1.0, 3.0]
  neighbour_weight: [0.0, 0.25, 0.5]

ablation:
  shuffle: false
  own_intruder: false
  similar_intruder: false
  random_intruder: false
  repetition: false
  hard_negatives: 3
  neighbour_weight: 0.5
  reading: together
  frozen_share: 0.5
  echoes: false
  sentence_weight: 0.0

presets:
  # The default encoder, frozen, for 200 steps.
  laptop:
    model.pool_size: 10000
    model.epochs: 1
  # ALBERT was pretrained to tell the order of two passages. Frozen, it needs only a short training.
  pairs:
    model.pretrained: albert/albert-base-v2
    model.reading: pairs
    model.passage_size: 3
    model.negatives: 2
    model.batch_size: 4
    model.epoch_steps: 150
    model.epochs: 1
  # Fine-tunes a large encoder on whole passages.
  gpu:
    model.pretrained: FacebookAI/roberta-large
    model.pretrained_rate: 1e-5
    model.learning_rate: 3e-4
    model.reading: together
    model.frozen_share: 0.0
    model.window: 512
    model.passage_size: 6
    model.negatives: 3
    model.hard_negatives: 4
    model.dropout: 0.1
    model.batch_size: 16
    model.epoch_steps: 1000
    model.epochs: 5
