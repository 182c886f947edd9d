"""A candidate and a way to run it in, a decision out."""
