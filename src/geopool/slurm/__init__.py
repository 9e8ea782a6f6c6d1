"""Sweeps and searches as Slurm jobs."""
