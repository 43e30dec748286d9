"""The model worker and its client."""
