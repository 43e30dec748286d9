"""Backtests: running a stream's pipeline over a file or a generated stream, and scoring it.

`files` reads rows as samples, `samples` orders their events and labels in time, and `backtest` runs
them. The files that a memory imports and exports are read here too.
"""
