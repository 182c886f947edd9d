"""Frozen records and pure functions that the stages share. It imports no stage."""
