"""The formats of the two internal topics, and what can be read from them without a worker."""
