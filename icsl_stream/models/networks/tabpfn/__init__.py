"""The network TabPFN, a transformer that classifies a table's rows by in-context learning.

Version 2 has a fast path of our own in `v2`. Any other checkpoint runs through `plain`.
"""
