"""Trains the gate of the built-in model."""
