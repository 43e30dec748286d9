"""The model worker: an HTTP server that runs a pretrained network for the workers, and its client.

A network needs a GPU or much CPU, so workers do not run it themselves. For a batch of a stream's
events, a worker sends a question: the stream's context, which is the labelled rows that the network
learns from, and the rows to predict. The reply holds their probabilities.

In the worker, `client` picks a model worker for each stream, and reaches it through a `connection`.
The messages are in `wire`, and `deltas` keeps them small. In the model worker, `server` takes a
request, `handler` decodes it, and `batcher` runs it together with others. `access` has the token
and TLS for both sides.
"""
