"""Benchmarks of the worker on Apache Kafka: its speed, its latency and its size.

Each part that `--only` can name is a module with a function `run`, which prints a table. The parts
share `bench` (the set-up), `trial` (one service under test), `load` (its input), `listener` (its
latency) and `usage` (its CPU, RAM and disk).
"""
