"""The first half of a worker: merges the input topics by time, and writes the ordered topic."""
