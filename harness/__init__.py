"""Brokers, processes, checkpoints and drivers that both the tests and the benchmarks run on."""
