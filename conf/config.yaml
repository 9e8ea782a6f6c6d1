# The root config. It holds no keys, since each has its default where its model defines it.
# A user's file comes after these, and the command line last.
defaults:
  - cluster/cpu  # What another cluster leaves out comes from here.
  - cluster: null
  - experiment: null
  - _self_
