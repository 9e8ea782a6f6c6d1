# For `geopool tune`: for each c, the scale whose community comes closest to EXPL's, and how close.
parameter: scale
objective: scaled_gap
agents: 50
update: expl
c: [0, 0.03, 0.1, 0.3, 1, 3, 20, 100]
