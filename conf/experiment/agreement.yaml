# Random dialogues between two agents, from a common prior (spread 0) to very different ones.
model: agreement
worlds: [8, 16, 32]
spread: 0..2:0.25
runs: 1000
