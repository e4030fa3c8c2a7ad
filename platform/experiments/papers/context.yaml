# McClure, O'Brien and Roy, "Context is Key: New Approaches to Neural Coherence Modeling", Table I.
title: Context is Key, Table I
metrics: [tau, pmr, position_accuracy]
trials: 0
seeds: 1
corpora: [arxiv]

systems:
  cbow:
    model: cbow
    published: {arxiv: {tau: 0.399, pmr: 0.179, position_accuracy: 0.314}}
  linear:
    model: linear
    published: {arxiv: {tau: 0.549, pmr: 0.239, position_accuracy: 0.393}}
  lstm:
    model: lstm
    published: {arxiv: {tau: 0.546, pmr: 0.241, position_accuracy: 0.396}}
  cnn:
    model: cnn
    published: {arxiv: {tau: 0.603, pmr: 0.268, position_accuracy: 0.427}}
  pairwise:
    model: pairwise
    published: {arxiv: {tau: 0.544, pmr: 0.322, position_accuracy: 0.407}}
  first_next:
    model: first_next
    published: {arxiv: {tau: 0.688, pmr: 0.360, position_accuracy: 0.514}}
  context:
    model: context
    published: {arxiv: {tau: 0.714, pmr: 0.362, position_accuracy: 0.527}}
  pairwise_all:
    model: pairwise
  transformer:
    model: transformer
  fitness:
    model: fitness

# What `cohlab reproduce` adds. `cohlab experiment` passes over it.
reproduce:
  test_documents: {arxiv: 110615}
  # From the predictions in the authors' repository, davidmcclure/sentence-ordering.
  by_length:
    name: context, published
    tau: {2: 0.930, 3: 0.815, 4: 0.749, 5: 0.697, 6: 0.661, 7: 0.634, 8: 0.611, 9: 0.587, 10: 0.568}
  sizes:
    small:
      note: The networks are far smaller than the paper's, and train for about one pass.
      corpus: {data.limit: 150000}
      systems:
        pairwise: {model.pairs: adjacent, model.summing: adjacent}
    paper:
      note: The paper used the Google News vectors; these rows train their own unless vectors= is given.
      published_rows: {preset: paper}
      systems:
        transformer: {model.epoch_steps: 1200}  # one pass over 885,000 abstracts
        fitness: {model.epoch_steps: 2800}
  labels:
    cbow: CBOW regression
    linear: Linear regression
    lstm: LSTM regression
    cnn: CNN regression
    pairwise: Pairwise Ranking Model
    first_next: First-Next
    context: Regression with context
  notes:
    pairwise: The published scores cover 10,100 of the test abstracts.
    pairwise_all: It trains on and sums all pairs, where the paper's has neighbours only.
    fitness: It searches from the order of context with its default settings.
