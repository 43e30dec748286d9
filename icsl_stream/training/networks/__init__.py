"""Trains sequence models, and small TabPFNs."""
