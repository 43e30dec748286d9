"""Reads a deployment's state from Kafka, for `icsl status` and the page."""
