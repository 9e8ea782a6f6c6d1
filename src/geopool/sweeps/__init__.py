"""The one core: keys become points, whose runs are computed, stored and assembled as a result."""
