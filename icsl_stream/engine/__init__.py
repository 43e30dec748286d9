"""The engine: ordered records in, state changes and outputs out, with no I/O."""
