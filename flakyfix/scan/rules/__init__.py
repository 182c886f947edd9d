"""The rules that tell from a number's uses whether it is a knob, and what limits it."""
