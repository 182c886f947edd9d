"""Runs inside the project's interpreter (Python 3.9+, pytest 7+).

It is copied there under another name, and imports only the standard library, pytest
and itself. It raises no warning, because projects turn warnings into errors.
"""
