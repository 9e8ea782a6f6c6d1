# A quick look, and what `geopool sweep` runs when it is given no keys.
agents: 10
rounds: 100
c: [0, 0.5, 1]
epsilon: [0, 0.5, 2]
runs: 20
