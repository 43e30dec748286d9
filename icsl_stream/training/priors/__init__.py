"""The synthetic data that the gate and the networks are trained on."""
