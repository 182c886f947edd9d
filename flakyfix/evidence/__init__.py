"""A finalist and a way to run it in, a verdict out."""
