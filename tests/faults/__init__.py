"""A seeded fault harness: `python -m tests.faults --help`."""
