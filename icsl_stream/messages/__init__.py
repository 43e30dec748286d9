"""The records that come from Kafka and go to it, and their formats.

`inputs`, `commands` and `outputs` define the records. `codecs` is the entry point for reading and
writing them, and uses the other modules for the formats of users' own topics.
"""
