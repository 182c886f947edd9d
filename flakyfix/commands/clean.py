"""`flakyfix clean`: remove stored runs and leftover worktrees."""

import argparse
import json
from pathlib import Path

from flakyfix.core.errors import UserError
from flakyfix.core.results import SCHEMA
from flakyfix.git.checkout import Checkout
from flakyfix.run.scratch import clear_leftovers
from flakyfix.run.tree import remove


def run(options: argparse.Namespace) -> int:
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
    if options.json:
        print(json.dumps({"schema": SCHEMA, "bytes": size, "leftovers": cleared}))
    else:
        print(
            f"Removed {size / 1e6:.1f} MB of stored runs"
            + (f" and {cleared} sets of worktrees." if cleared else ".")
        )
    return 0
