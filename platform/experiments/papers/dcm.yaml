# Cui, Li, Zhang and Zhang (2017), the deep coherence model, Table 2.
title: Deep coherence model, Table 2
metrics: [discrimination]
seeds: 10
corpora: {accidents: 100, earthquakes: 99}
own_permutations: true

# The two sentences of the NTSB's disclaimer, and the Associated Press's slug, headline and editors' notes, which bars divide.
giveaways: '^This is preliminary information|^Any errors in this report will be corrected|^BC-|\|'

sizes:
  small:
    keys: model.beam_width=1  # discrimination needs no search
    note: Each model has our default settings; size=paper gives it those of its paper.

rows:
  dcm:
    model: dcm
    label: DCM
    published: {accidents: {discrimination: 0.950}, earthquakes: {discrimination: 0.995}}
    paper: preset=paper
  dcm_nosim:
    model: dcm
    label: DCM_Nosim
    published: {accidents: {discrimination: 0.925}, earthquakes: {discrimination: 0.986}}
    paper: preset=paper
    keys: model.similarity=false
  recursive:
    model: recursive
    label: Recursive
    published: {accidents: {discrimination: 0.864}, earthquakes: {discrimination: 0.976}}
    paper: preset=paper
  recurrent:
    model: recurrent
    label: Recurrent
    published: {accidents: {discrimination: 0.840}, earthquakes: {discrimination: 0.951}}
    paper: preset=paper
  entity_grid:
    model: entity_grid
    label: Entity Grid
    published: {accidents: {discrimination: 0.904}, earthquakes: {discrimination: 0.872}}
    paper: preset=paper
  hmm:
    model: hmm
    label: HMM
    published: {accidents: {discrimination: 0.822}, earthquakes: {discrimination: 0.938}}
    paper: preset=paper
  hmm_content:
    model: hmm_content
    label: HMM+Content
    published: {accidents: {discrimination: 0.742}, earthquakes: {discrimination: 0.953}}
    paper: preset=paper
  coreference_syntax:
    model: entity_grid
    label: Conference+Syntax
    published: {accidents: {discrimination: 0.765}, earthquakes: {discrimination: 0.888}}
    paper: preset=paper
    keys: model.salience=false
    note: We could not trace the published scores to their source.
  graph:
    model: graph
    label: Graph
    published: {accidents: {discrimination: 0.846}, earthquakes: {discrimination: 0.635}}
    paper: preset=paper
    seeded: false
  dcm_tuned:
    model: dcm
    keys: preset=tuned
  linear:
    model: linear
    seeded: false
  stacked:
    model: stacked
