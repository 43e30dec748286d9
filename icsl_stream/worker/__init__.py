"""The worker: a Faust app that routes the input and runs the engine on it."""
