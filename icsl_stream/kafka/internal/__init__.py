"""The formats of the two topics that only workers write, and what can be read from them.

The ordered topic holds the input records in the order in which the engine reads them (`envelope`).
The changelog holds each partition's state (`changelog`), and with it how far the partition has come
(`progress`, `summaries`) and the settings in force (`shared_settings`). `resuming` works out from
both where the router starts.
"""
