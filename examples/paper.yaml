# cohlab experiment file=examples/paper.yaml out=paper
# `lee` ships with gensim. `nips` is a folder under $COHLAB_DATA; see docs/own-data.md.
title: Opening words and sentence order

corpora:
  NIPS: {data: nips, data.keep_splits: true}
  Lee: lee

systems:
  Ridge:
    model: linear
    space:
      unigrams: [1000, 2000]
      bigrams: [0, 1000]
      trigrams: 0
      penalty: tag(log, interval(0.1, 1000))
  CBOW: {model: cbow, epochs: 4}
  Opening (ours): {model: opening.py, epochs: 4}

metrics: [tau, pmr, position_accuracy]
trials: 4
finalists: 2
seeds: 5
baseline: Ridge
ablate: {system: Opening (ours), corpora: NIPS}
