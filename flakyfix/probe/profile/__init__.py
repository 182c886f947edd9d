"""Finds out where a run's time goes, and what its test code calls and reads."""
