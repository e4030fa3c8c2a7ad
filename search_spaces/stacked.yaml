space:
  penalty: tag(log, interval(0.1, 10))
  link_penalty: tag(log, interval(3, 300))
  ranker_penalty: tag(log, interval(1e-4, 1e-1))
  beam_width: {values: [1, 8, 32], when: {metric: [tau, pmr, position_accuracy]}}

ablation:
  ends: false
  cohesion: false
  links: false
  smoothness: false

presets:
  minilm:
    data.sentence_vectors: sentence-transformers/all-MiniLM-L6-v2
    model.sentence_vectors: true
