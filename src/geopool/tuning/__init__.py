"""Searches for the best value of a parameter."""
