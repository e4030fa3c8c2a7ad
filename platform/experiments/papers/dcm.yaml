# Cui, Li, Zhang and Zhang (2017), the deep coherence model, Table 2.
title: Deep coherence model, Table 2
metrics: [discrimination]
trials: 0
seeds: 10
corpora: [accidents, earthquakes]

systems:
  dcm:
    model: dcm
    published: {accidents: {discrimination: 0.950}, earthquakes: {discrimination: 0.995}}
  dcm_nosim:
    model: dcm
    model.similarity: false
    published: {accidents: {discrimination: 0.925}, earthquakes: {discrimination: 0.986}}
  recursive:
    model: recursive
    published: {accidents: {discrimination: 0.864}, earthquakes: {discrimination: 0.976}}
  recurrent:
    model: recurrent
    published: {accidents: {discrimination: 0.840}, earthquakes: {discrimination: 0.951}}
  entity_grid:
    model: entity_grid
    published: {accidents: {discrimination: 0.904}, earthquakes: {discrimination: 0.872}}
  hmm:
    model: hmm
    published: {accidents: {discrimination: 0.822}, earthquakes: {discrimination: 0.938}}
  hmm_content:
    model: hmm_content
    published: {accidents: {discrimination: 0.742}, earthquakes: {discrimination: 0.953}}
  coreference_syntax:
    model: entity_grid
    model.salience: false
    published: {accidents: {discrimination: 0.765}, earthquakes: {discrimination: 0.888}}
  graph:
    model: graph
    deterministic: true
    published: {accidents: {discrimination: 0.846}, earthquakes: {discrimination: 0.635}}
  dcm_tuned:
    model: dcm
    preset: tuned
  linear:
    model: linear
    deterministic: true
  stacked:
    model: stacked

# What `cohlab reproduce` adds. `cohlab experiment` passes over it.
reproduce:
  test_documents: {accidents: 100, earthquakes: 99}
  own_permutations: true
  # The two sentences of the NTSB's disclaimer, and the Associated Press's slug, headline and editors' notes, which bars divide.
  giveaways: '^This is preliminary information|^Any errors in this report will be corrected|^BC-|\|'
  sizes:
    small:
      note: Each model has our default settings; size=paper gives it those of its paper.
      fields: {model.beam_width: 1}  # discrimination needs no search
    paper:
      published_rows: {preset: paper}
  labels:
    dcm: DCM
    dcm_nosim: DCM_Nosim
    recursive: Recursive
    recurrent: Recurrent
    entity_grid: Entity Grid
    hmm: HMM
    hmm_content: HMM+Content
    coreference_syntax: Conference+Syntax
    graph: Graph
  notes:
    coreference_syntax: We could not trace the published scores to their source.
