"""Makes faults, and finds those that only the original test catches."""
