"""The parts of the benchmark. Each module has a `run(bench)`."""
