"""Asks the real ruff about edited code."""

import subprocess

from ruff.__main__ import find_ruff_bin


def formatted(source: bytes, limit: int = 88) -> bytes:
    command = [find_ruff_bin(), "format", "--isolated", f"--line-length={limit}", "-"]
    return subprocess.run(command, input=source, capture_output=True, check=True).stdout
