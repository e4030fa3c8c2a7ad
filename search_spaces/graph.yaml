space:
  links: [unweighted, count, role]
  lemmas: [true, false]

ablation:
  links: [unweighted, role]
  lemmas: false

presets:
  # The paper's projection by roles, over nouns of the same spelling.
  paper:
    model.links: role
    model.lemmas: false
