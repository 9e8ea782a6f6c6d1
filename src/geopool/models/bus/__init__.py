"""Waiting for a bus that may have stopped running."""
