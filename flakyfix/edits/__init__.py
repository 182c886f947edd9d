"""Turns a number and a value into source. Each kind of edit is one module.

It finds its place in a `buffer.EditedFile`, and `numbers_only.py` checks the result.
"""
