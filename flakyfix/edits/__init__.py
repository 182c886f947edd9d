"""Turns a number and a value into source. Each kind of edit is one module."""
