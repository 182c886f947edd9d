"""`flakyfix report`: show the last stored results again."""

import argparse
from contextlib import closing
from pathlib import Path

from flakyfix.commands import common, outputs
from flakyfix.core.errors import UserError
from flakyfix.git.checkout import Checkout
from flakyfix.report import stored
from flakyfix.report.progress import Progress
from flakyfix.store.database import Store


def run(options: argparse.Namespace) -> int:
    """Print the results in the format asked for, and write the page."""
    checkout = Checkout.find(Path.cwd())
    if options.html:
        outputs.require_writable(checkout, Path(options.html))
    with closing(Store(checkout.state_folder(), Progress().say)) as store:
        content = store.recall(common.LAST_REPORT)
    if content is None:
        raise UserError(
            "no-results",
            "No results are stored here.",
            "Run `flakyfix tune`, `measure` or `verify` first.",
        )
    common.show(checkout, stored.load(content), options)
    return 0
