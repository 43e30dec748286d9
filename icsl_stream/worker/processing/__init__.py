"""Runs the engine on the ordered topic, and publishes its outputs."""
