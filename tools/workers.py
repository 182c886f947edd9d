"""Gives a benchmark flakyfix's own workers, to run one test with values and seeds of its choosing."""

import contextlib
import io
from collections.abc import Iterator

from flakyfix.pipeline.lab import Lab, open_lab
from projects import Project

from flakyfix.config.settings import Settings
from flakyfix.core.trials import Case
from flakyfix.git.checkout import Checkout
from flakyfix.pipeline.catalogue import Catalogue, Target
from flakyfix.report.progress import Progress


@contextlib.contextmanager
def opened(
    project: Project, test: str, **settings
) -> Iterator[tuple[Lab, Catalogue, Case]]:
    with contextlib.chdir(project.root), contextlib.redirect_stderr(io.StringIO()):
        checkout = Checkout.find(project.root)
        target = Target.parse(checkout, test)
        with open_lab(
            checkout,
            Settings(python=project.python, **settings),
            Progress(),
            [target.path],
        ) as lab:
            catalogue = Catalogue(lab)
            yield lab, catalogue, catalogue.select([target])[0]


def cpu_seconds(lab: Lab) -> float:
    return sum(lab.runner.cpu_seconds.values())
