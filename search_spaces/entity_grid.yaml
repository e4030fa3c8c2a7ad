space:
  coreference: [true, false]
  syntax: [true, false]
  salience: [true, false]
  transition_length: [2, 3, 4]
  penalty: tag(log, interval(1e-3, 10))

ablation:
  coreference: false
  syntax: false
  salience: false
  transition_length: 2

presets:
  # Coreference+Syntax+Salience+, on the raw frequencies. The penalty is our choice.
  paper:
    model.transition_length: 3
    model.scaling: false
    model.penalty: 1e-5
