# For `geopool tune`: the paper's claim that the best c falls as the group shrinks, as a curve.
parameter: c
agents: [2, 5, 10, 20, 50, 200]
