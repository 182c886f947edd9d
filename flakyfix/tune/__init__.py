"""Finds the change that saves most, or cures a test, for each number in turn."""
