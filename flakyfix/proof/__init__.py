"""Holds a change to the promise: it is confirmed, refused or left as a draft."""
