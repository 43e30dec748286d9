"""The read-only page on a worker's web port."""
