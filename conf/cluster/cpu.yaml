# Eight tasks of four cores each: what `geopool submit` asks for unless told otherwise.
tasks: 8
cpus: 4
gpus: 0
memory: 4G
time: 2h
