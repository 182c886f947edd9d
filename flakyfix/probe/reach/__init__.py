"""Finds out which tests use a number."""
