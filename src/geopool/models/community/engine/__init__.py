"""The simulation of a community: one round, and the means to play it on as few rows as possible."""
