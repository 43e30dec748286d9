"""Joins a stream's events with their labels, by id."""
