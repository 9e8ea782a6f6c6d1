# Accuracy against Douven's speed: the first round in which a majority is sure of the truth.
agents: 10
rounds: 300
bias: even
update: [expl, expl_douven, good, popper]
c: 0..1:0.1
epsilon: [0.5, 1, 2]
measures: [brier, speed]
runs: 330
