"""Reads values as features, classes and times, in one way for Kafka, files and Python."""
