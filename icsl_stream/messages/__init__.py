"""Wire formats, and the encoding of features and labels."""
