"""What `flakyfix check` looks for in a change.

change.py      the commits that the change builds on, and the files that differ
pairing.py     which old number each new one replaces
comparison.py  those pairs for the whole change, without what others did
findings.py    which pairs are work that was raised, cut or added; the scanner says
               what is a knob
"""
