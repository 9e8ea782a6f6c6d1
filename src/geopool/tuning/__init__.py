"""Searches for the numbers at which a model does best."""
