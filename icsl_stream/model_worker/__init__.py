"""The server that runs a pretrained network for workers, and their client of it."""
