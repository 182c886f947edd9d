"""One file's bytes in, its facts out. `statements.read_facts` is the way in.

Importing libcst takes longer than a cached scan, so this package is imported late.
"""
