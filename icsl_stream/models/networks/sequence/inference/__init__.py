"""Serves a sequence network on streams, with a cache for each table.

A labelled row extends its table's cache. A query is a "branch": it reads the cache up to some row,
and leaves it unchanged. The tokens of many tables share one forward pass.
"""
