"""Pretrained neural networks as a stream's model: TabPFN, TabICL, a sequence model or a user's own.

A prediction passes through these layers:

  model      implements the engine's model protocol, and takes snapshots of the stream's context
  backend    carries the request to this process's runner, or to one in a model worker
  runner     batches the requests of many streams, and caches each stream's fitted context
  tables     cuts a context down to the network's limits on columns and classes
  protocol   is what a network implements; `tabpfn`, `tabicl` and `sequence` do so

`blend` and `pool` combine a network with the built-in model.
"""
