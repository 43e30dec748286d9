"""Counts and scores of predictions, all kept in bounded memory.

A worker keeps `counts`, `rolling` and `history` for each live stream. A backtest uses `scorer` and
`tally`, which cover a whole run.
"""
