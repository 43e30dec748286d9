"""The bounded memory of labelled rows that a model gets as its context.

A strategy decides which rows stay once the memory is full. Each strategy is a subclass of
`base.Memory`, and `factory` makes the one that the settings name.
"""
