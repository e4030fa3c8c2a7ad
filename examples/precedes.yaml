space:
  encoder_rate: tag(log, interval(2e-5, 3e-4))
  hidden_size: [64, 128, 256]
ablation:
  fine_tune: false
