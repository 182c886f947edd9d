"""The guards. proof/prove.py lists them in the order in which they are applied."""
