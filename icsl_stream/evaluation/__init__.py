"""Files and generated streams, and backtests on them."""
