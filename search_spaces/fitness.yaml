# Every field here is one of decoding, so a search trains one model.
space:
  population: [8, 16, 32]
  generations: [4, 8, 16]
  search: [genetic, greedy]
  survivors: {values: [2, 4, 8], when: {search: genetic}}
  reach: [1, 3, 6]
  loyalty: interval(0, 0.5)

ablation:
  search: [greedy, none]
  loyalty: 0
