"""The default model: closed-form read-outs of the memory, blended by a small gate."""
