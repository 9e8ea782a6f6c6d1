# Three forecasters lose confidence as more of the states' error is shared.
# The states and forecasts are made up: add table=FILE to use your own.
model: election
correlation: 0..0.8:0.05
table:
  state:   [Alder, Ash,  Aspen, Beech, Birch, Cedar, Elm,  Fir,  Hazel, Holly, Larch, Maple, Oak,  Pine, Rowan, Yew]
  votes:   [18,    9,    7,     8,     6,     5,     7,    4,    6,     3,     5,     4,     3,    7,    5,     3]
  bold:    [1,     0.96, 0.93,  0.9,   0.88,  0.85,  0.8,  0.75, 0.65,  0.55,  0.4,   0.25,  0.1,  0.03, 0,     0]
  careful: [0.99,  0.88, 0.84,  0.78,  0.76,  0.72,  0.68, 0.66, 0.58,  0.52,  0.44,  0.34,  0.22, 0.12, 0.05,  0.01]
  market:  [0.99,  0.93, 0.88,  0.86,  0.8,   0.81,  0.72, 0.7,  0.63,  0.5,   0.45,  0.28,  0.15, 0.08, 0.03,  0.02]
