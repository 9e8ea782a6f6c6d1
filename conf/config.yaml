# The root config. It holds no keys, since each has its default where its model defines it.
# A user's file comes after these, and the command line last. Only `submit` has a cluster.
defaults:
  - cluster: cpu
  - experiment: null
  - _self_
