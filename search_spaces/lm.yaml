space:
  subtract_alone: [false, true]
  plain_text: [true, false]

ablation:
  subtract_alone: true
  plain_text: false
  window: 64

presets:
  # A third of the default's cost.
  small:
    model.pretrained: distilbert/distilgpt2
