"""Tunes the guessed numbers in stochastic tests.

The public Python surface is `flakyfix.cli.main` and `__version__`.
"""

__version__ = "0.3.0"
