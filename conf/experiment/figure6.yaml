# Figure 6 of Pettigrew and Weisberg: 5 agents who update by EXPL and pool geometrically.
agents: 5
bias: 0..0.5:0.1
c: 0..1:0.1
epsilon: 0..2:0.1
runs: 50
