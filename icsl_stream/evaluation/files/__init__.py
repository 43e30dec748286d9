"""Reads CSV, ARFF, JSON Lines and Parquet files as samples, one row at a time.

`sample_file.SampleFile` is the entry point, and picks the reader by the file's name.
"""
