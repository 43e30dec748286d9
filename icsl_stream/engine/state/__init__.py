"""What the engine stores, and how it reads older formats."""
