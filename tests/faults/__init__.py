"""A seeded fault harness: `python -m tests.faults --help`.

`run` sends seeded input (`traffic`, `feeder`) to real workers (`fleet`), injects faults meanwhile
(`kinds`), and then holds what was published and stored (`outcome`) against the guarantees
(`checks`).
"""
