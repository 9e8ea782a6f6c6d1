# The primer's wait for the bus, with its two gaps (exactly 7 minutes, and 3 to 9) and two more.
model: bus
wait: 0..10:0.05
gap_min: [3, 7]
gap_max: [7, 9]
