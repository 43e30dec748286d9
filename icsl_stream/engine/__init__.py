"""The engine: ordered records in, state changes and outputs out, with no I/O.

An event's path: `engine.py` groups a batch's records by stream. `stream.py` moves that stream's
clocks, and hands the event to `join/`, which remembers its id for the label. `pipeline.py` then
takes it through `feature_stage.py` and `prediction_stage.py`, and shows it to `monitoring/`.

Its label goes the same way to the pipeline, and from there to `stream_memory.py` and `learner.py`.
"""
