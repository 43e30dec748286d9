"""The second half of a worker: runs the engine on the ordered topic, and publishes its outputs.

`loop` reads the worker's partitions. Each has a `processor`, whose records wait in an `inbox`.
`stats` collects their scores and lag.
"""
