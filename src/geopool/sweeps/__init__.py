"""Sweeps: from a grid of keys to units of work, through the devices, to a dataset."""
