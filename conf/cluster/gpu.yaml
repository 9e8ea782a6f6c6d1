# Four tasks, each with one GPU.
tasks: 4
cpus: 4
gpus: 1
memory: 16G
time: 2h
