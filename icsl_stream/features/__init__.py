"""Turns raw values into features, class labels and event times.

Kafka records, files and Python dictionaries all go through this code, so a backtest reads a value
exactly as a worker does. `reader` flattens a record into named features, `values` reads each single
value, and `columns` encodes the features as a numeric vector.
"""
