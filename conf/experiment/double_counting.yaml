# Bayesians who multiply their credences again and again count the same evidence many times.
agents: 8
rounds: 200
bias: even
update: bayes
pool: multiplicative
pool_every: [1, 5, 25, 100]
alpha: [0.0625, 0.09, 0.11, 0.125, 0.13, 0.135, 0.14, 0.15, 0.17, 0.2, 0.25, 0.35, 0.5, 0.7, 1]
epsilon: 2
runs: 1100
