"""Conclusions from a result: best cells, comparisons, replays and exports."""
