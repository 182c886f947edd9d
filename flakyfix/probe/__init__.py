"""Runs inside the project's interpreter (Python 3.9+, pytest 7+), copied there under another name.

It imports only the standard library, pytest and itself, and raises no warning: projects turn warnings into errors.
"""
