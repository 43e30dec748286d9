"""Benchmarks of the drift alerts: false alarms, delays and cost."""
