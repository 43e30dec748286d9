"""The worker: the process that turns events and labels on Kafka into predictions.

Workers form one consumer group, through a Faust app (`app`, `worker`). Each runs up to two consumer
loops, in a thread each (`consumer_loop`): the router, which only one worker of the group runs, and
the processing loop. This is the path of one event:

1. A producer writes it to an input topic. The router (`routing.router`) reads it there, through a
   `fetcher.Fetcher`.
2. `routing.merge` holds it briefly, to put it in time order with the other events and labels.
3. The router packs it into an envelope, and writes that to its stream's partition of the ordered
   topic. From here on, its order among the stream's records is fixed.
4. The processing loop (`processing.loop`) of the worker that owns this partition reads the
   envelope, and queues the event by stream in a `processing.inbox.Inbox`.
5. `processing.processor` takes a batch from the inbox, decodes it and calls `Engine.step`. The
   engine (`icsl_stream.engine`) predicts the event, and returns its outputs and the changes to its
   state.
6. `state.journal` writes the changes and the outputs to the changelog topic. Once the broker has
   acknowledged them, it applies them to RocksDB (`state.table`).
7. The prediction is published, and later the offset is committed. After a crash, `state.recovery`
   rebuilds the table, and outputs that may not have gone out are published again.

The event's label takes the same path, and the engine joins the two by their id.

Beside this path, `settings_in_force` keeps the workers' settings alike, `metrics` and `web` serve
Prometheus, the probes and the page, and `demo` runs it all on the mock broker of `embedded`.
"""
