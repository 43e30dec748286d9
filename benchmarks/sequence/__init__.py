"""Benchmarks of the sequence models: accuracy, in-context learning and speed."""
