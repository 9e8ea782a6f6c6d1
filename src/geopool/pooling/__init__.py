"""The pools of the simulation, for ordinary probabilities."""
