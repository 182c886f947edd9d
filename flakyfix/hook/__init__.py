"""What `flakyfix check` looks for in a change.

change.py      the commits that the change builds on, and the files that differ
comparison.py  the numbers that it sets and what they were, without what others did
findings.py    which of those are work that was raised, cut or added
"""
