# Who may hear whom: five shapes of network, for Bayesians and for agents who update by EXPL.
agents: 20
rounds: 200
bias: even
network: [complete, ring, small_world, random, star]
update: [bayes, expl]
c: 0.5
epsilon: 0..2:0.25
runs: 220
