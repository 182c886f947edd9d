"""`flakyfix clean`: remove stored runs and leftover worktrees."""

import argparse
import json
from pathlib import Path

from flakyfix.core.errors import UserError
from flakyfix.core.results import SCHEMA
from flakyfix.git.checkout import Checkout
from flakyfix.run.scratch import clear_leftovers
from flakyfix.run.watchdog import remove

_MEGABYTE = 1e6


def run(options: argparse.Namespace) -> int:
    """Remove the whole state folder, unless another call is using it."""
    checkout = Checkout.find(Path.cwd())
    cleared, running = clear_leftovers(checkout)
    if running:
        raise UserError(
            "in-use",
            "Another flakyfix call is using the store.",
            "Wait for it, or stop it, and repeat.",
        )
    folder = checkout.state_folder()
    size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
    remove(folder)
    removed = f"Removed {size / _MEGABYTE:.1f} MB of stored runs"
    if options.json:
        print(json.dumps({"schema": SCHEMA, "bytes": size, "leftovers": cleared}))
    elif cleared:
        print(f"{removed} and {cleared} sets of worktrees.")
    else:
        print(f"{removed}.")
    return 0
