# The paper's own proposal: conditionalize on your evidence scaled up, and pool geometrically.
agents: [4, 16, 32]
rounds: 200
bias: even
update: scaled
scale: 1..128:x2
epsilon: [0, 0.5, 1, 1.5, 2]
runs: 330
