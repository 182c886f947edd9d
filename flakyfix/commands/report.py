"""`flakyfix report`: render the last stored results again."""

import argparse
from contextlib import closing
from pathlib import Path

from flakyfix.commands import common, outputs
from flakyfix.core.errors import UserError
from flakyfix.core.results import Report
from flakyfix.git.checkout import Checkout
from flakyfix.report.progress import Progress
from flakyfix.store.database import Store


def run(options: argparse.Namespace) -> int:
    checkout = Checkout.find(Path.cwd())
    if options.html:
        outputs.require_writable(Path(options.html), (".html", ".htm"))
    with closing(Store(checkout.state_folder(), Progress().say)) as store:
        stored = store.recall(common.LAST_REPORT)
    if stored is None:
        raise UserError(
            "no-results",
            "No results are stored here.",
            "Run `flakyfix tune`, `measure` or `verify` first.",
        )
    common.show(Report.from_json(stored), options)
    return 0
