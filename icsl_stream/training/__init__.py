"""Synthetic streams, and the training of the gate and of networks on them."""
