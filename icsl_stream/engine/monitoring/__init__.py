"""Follows a stream's predictions and labels, for its scores and alerts."""
