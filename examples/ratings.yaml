# Agreement with people's ratings of coherence. docs/ratings.md says what to put in data/, beside this file.
#   cohlab experiment file=examples/ratings.yaml out=ratings
title: Agreement with people
corpora:
  # Every model learns from unrated prose. CoheSentia's train part is dev, and its test part is scored.
  CoheSentia: {data: data/cohesentia, rating: coherence, data.train: data/prose}
  # Nothing is trained or chosen on these: they score the same models.
  SummEval: {data: data/summeval, rating: coherence, group: source, models_of: CoheSentia}
  OpenMEVA ROC: {data: data/openmeva/roc.jsonl.gz, rating: coherence, group: group, models_of: CoheSentia}
systems:
  dcm: {model: dcm, epochs: 5}
  transformer: {model: transformer, epochs: 4}
  lm: {model: lm, model.pretrained: distilbert/distilgpt2, deterministic: true}
  contrastive (laptop): {model: contrastive, preset: laptop}
  contrastive (pairs): {model: contrastive, preset: pairs}
trials: 0
seeds: 1
ablate:
  system: contrastive (laptop)
  corpora: [SummEval, OpenMEVA ROC]
  factors: [shuffle, own_intruder, similar_intruder, random_intruder, repetition]
