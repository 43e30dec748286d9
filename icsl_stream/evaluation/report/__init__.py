"""A backtest as one self-contained web page."""
