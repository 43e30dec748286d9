"""Renders a backtest's result as one self-contained web page."""
