"""Bayes over finite theories, on the word of a witness who may be unreliable."""
