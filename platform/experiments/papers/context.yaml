# McClure, O'Brien and Roy, "Context is Key: New Approaches to Neural Coherence Modeling", Table I.
title: Context is Key, Table I
metrics: [tau, pmr, position_accuracy]
seeds: 1
corpora: {arxiv: 110615}

# From the predictions in the authors' repository, davidmcclure/sentence-ordering.
by_length:
  name: context, published
  tau: {2: 0.930, 3: 0.815, 4: 0.749, 5: 0.697, 6: 0.661, 7: 0.634, 8: 0.611, 9: 0.587, 10: 0.568}

sizes:
  small:
    keys: data.limit=150000
    note: The networks are far smaller than the paper's, and train for about one pass.
  paper:
    note: The paper used the Google News vectors; these rows train their own unless vectors= is given.

rows:
  cbow:
    model: cbow
    label: CBOW regression
    published: {arxiv: {tau: 0.399, pmr: 0.179, position_accuracy: 0.314}}
    paper: preset=paper
  linear:
    model: linear
    label: Linear regression
    published: {arxiv: {tau: 0.549, pmr: 0.239, position_accuracy: 0.393}}
    paper: preset=paper
  lstm:
    model: lstm
    label: LSTM regression
    published: {arxiv: {tau: 0.546, pmr: 0.241, position_accuracy: 0.396}}
    paper: preset=paper
  cnn:
    model: cnn
    label: CNN regression
    published: {arxiv: {tau: 0.603, pmr: 0.268, position_accuracy: 0.427}}
    paper: preset=paper
  pairwise:
    model: pairwise
    label: Pairwise Ranking Model
    published: {arxiv: {tau: 0.544, pmr: 0.322, position_accuracy: 0.407}}
    paper: preset=paper
    small: model.pairs=adjacent model.summing=adjacent
    note: The published scores cover 10,100 of the test abstracts.
  first_next:
    model: first_next
    label: First-Next
    published: {arxiv: {tau: 0.688, pmr: 0.360, position_accuracy: 0.514}}
    paper: preset=paper
  context:
    model: context
    label: Regression with context
    published: {arxiv: {tau: 0.714, pmr: 0.362, position_accuracy: 0.527}}
    paper: preset=paper
  pairwise_all:
    model: pairwise
    note: It trains on and sums all pairs, where the paper's has neighbours only.
  transformer:
    model: transformer
    paper: model.epoch_steps=1200  # one pass over 885,000 abstracts
  fitness:
    model: fitness
    paper: model.epoch_steps=2800
    note: It searches from the order of context with its default settings.
