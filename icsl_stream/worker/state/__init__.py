"""Keeps the engine's state: a RocksDB table for each partition, behind a changelog."""
