space:
  states: [10, 20, 40, 60, 90]
  smoothing: tag(log, interval(0.01, 2))
  transition_smoothing: tag(log, interval(0.03, 2))

ablation:
  iterations: 0
  states: [10, 30]

presets:
  # The paper tunes these for each corpus, so they are the defaults: the best of a cross-validation on train.
  paper:
    model.states: 60
    model.smoothing: 1
    model.transition_smoothing: 0.3
