"""Knobs and a way to run a candidate in, finalists out."""
