# Two agents repeat themselves for two rounds, learn from that, and agree in the third.
model: agreement
partitions: [[[1, 2, 3], [4, 5, 6], [7, 8, 9]], [[1, 2, 3, 4], [5, 6, 7, 8], [9]]]
event: [1, 5, 9]
world: 1
