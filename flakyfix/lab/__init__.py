"""A project that is open for one call: its tests, their runs and the report."""
