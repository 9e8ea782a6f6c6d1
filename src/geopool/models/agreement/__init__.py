"""Aumann's agreement theorem as a dialogue: agents announce posteriors in turn, and learn."""
