"""Synthetic streams, and the training of the gate on them."""
