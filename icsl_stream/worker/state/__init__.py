"""Keeps the engine's state: a RocksDB table for each partition, backed by a changelog topic.

The `journal` writes each batch to the changelog and then to the `table`. A `snapshot` lets the
changelog be trimmed, `recovery` rebuilds one from the other, and `data_dir` keeps the folders.
"""
