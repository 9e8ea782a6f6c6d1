# Every update against every pool, among agents who are choosy (0.5) or who hear everyone (2).
agents: 8
rounds: 200
bias: even
update: [bayes, expl, expl_last, expl_douven, good, popper, scaled, scaled_local]
pool: [geometric, linear, harmonic, multiplicative]
c: 0.5
epsilon: [0.5, 2]
runs: 220
