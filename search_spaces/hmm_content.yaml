space:
  states: [10, 20, 40, 60, 90]
  content_states: [10, 20, 40, 60]
  content_smoothing: tag(log, interval(1e-5, 0.1))
  transition_smoothing: tag(log, interval(0.03, 2))

ablation:
  syntax: false
  iterations: 0

presets:
  # The papers tune these for each corpus, so they are the defaults: the best of a cross-validation on train.
  paper:
    model.states: 60
    model.content_states: 40
    model.content_smoothing: 0.01
