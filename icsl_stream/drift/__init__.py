"""The monitors that watch a stream for drift and raise alerts.

`features` watches the events, and `labels` watches the errors and the class shares. `new_classes`
and `label_flow` report new classes and stalled labels. All use these terms:

  block     A fixed number of records. Monitors decide only at the end of a block, so their
            alerts do not depend on how the records were batched.
  subject   A thing that is watched: a column, the overall error, or a class's error or share.
  signal    One rate of a subject, such as the share of a column's values that are missing.
            A rate is a number of hits over a number of trials.
  usual     The baseline of a rate, as learned from the stream's past.
  run       The blocks since a rate went over its limit, while its mean stays there.
  rise      A run that differs significantly from the baseline. `rates` finds these.
  wander    To vary between blocks far more than chance explains, as a seasonal feature does.
  episode   The life of an alert, from its firing to the follow-up that resolves it.
  outage    A feature that is missing, stuck, or in another unit or type.

Where a constant gives no other reason, its value was chosen by experiment on the streams of
`benchmarks/alerts`. The structs are stored by the position of their fields.
"""
