"""TabPFN v2 for many tables at once, with the answers of `TabPFNClassifier`.

The package's own preprocessing costs more than a GPU's forward pass, so the same recipe is
followed here in NumPy. Up to the fingerprints, which hash every value, it must agree to the bit.
"""
