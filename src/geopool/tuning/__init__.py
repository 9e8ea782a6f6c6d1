"""Searches for the parameters at which a community does best."""
