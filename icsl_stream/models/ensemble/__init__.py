"""The models that are fitted to a stream's long memory, and the stack that combines them with the
built-in model's read-outs."""
