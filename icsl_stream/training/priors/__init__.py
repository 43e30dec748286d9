"""The priors: generators of the synthetic data that the gate and the networks are trained on.

`streams` makes drifting streams from `rules` and `clusters`, and `causal` makes tables without an
order. All take a `bias` [classes], which is added to the classes' scores and so sets their shares.
The ranges of the random draws define the prior, so a change to one changes what training produces.
"""
