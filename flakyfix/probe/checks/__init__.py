"""Reads the assertions of test code: which ran, and how near to their bounds."""
