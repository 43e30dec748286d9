"""History features: what earlier events and labels say about an event's card, terminal or stream.

A *key* is a feature, or a pair of features, whose values repeat. Each value of a key has a small
record of moving averages. `survey` finds the keys, `layout` lists the features that they give, and
`counting` updates the records.
"""
