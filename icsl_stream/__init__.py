"""Classify drifting tabular streams on Kafka by in-context learning."""
