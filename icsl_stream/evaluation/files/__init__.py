"""Readers that turn the rows of a file into samples, one at a time."""
