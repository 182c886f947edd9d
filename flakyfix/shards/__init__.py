"""Splits a tuning between machines, and merges what they export."""
