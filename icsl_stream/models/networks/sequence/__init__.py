"""Autoregressive in-context models: GPT-NeoX, Mamba and Jamba over rows and their labels."""
