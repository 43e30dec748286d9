"""The engine as a River classifier."""
