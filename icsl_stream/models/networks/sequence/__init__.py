"""Autoregressive in-context classifiers: GPT-NeoX, Mamba and Jamba over rows and their labels.

They follow Baur and Kim, "Exploration of autoregressive models for in-context learning on tabular
data". A table is read as a sequence with two tokens for each row, its features and then its label.
Since the network is causal, a new row extends its cache and needs no refit.
"""
