"""A faster TabPFN v2, which runs many tables at once and gives `TabPFNClassifier`'s answers.

The package's own preprocessing takes longer than a GPU's forward pass, so the same steps are
repeated here in NumPy. Those before the row fingerprints must agree with the package to the bit,
because a fingerprint is a hash of every value in its row.

A "member" is one of the ensemble's views of a table. A "cell" is one token of a row, which holds
one or two columns or the label. A "pass" is a forward pass of the transformer.
"""
