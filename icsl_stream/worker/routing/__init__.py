"""Merges the input topics by time, and writes their records to the ordered topic."""
