"""Gives a benchmark flakyfix's own workers, to run a test as it chooses."""

import contextlib
import io
from collections.abc import Iterator
from dataclasses import dataclass

from projects import Project

from flakyfix.config.settings import Settings
from flakyfix.core.knobs import Knob
from flakyfix.core.records import Baseline
from flakyfix.core.trials import Case
from flakyfix.git.checkout import Checkout
from flakyfix.lab import originals
from flakyfix.lab import project as adapters
from flakyfix.lab.catalogue import Target
from flakyfix.lab.lab import Lab
from flakyfix.report.progress import Progress
from flakyfix.run.runner import Runner


@dataclass(frozen=True)
class WarmTest:
    case: Case
    knobs: list[Knob]
    baseline: Baseline
    lab: Lab
    runner: Runner

    @property
    def cpu_seconds(self) -> float:
        """Of all runs so far."""
        return sum(self.runner.cpu_seconds.values())


@contextlib.contextmanager
def opened(project: Project, test: str, **options) -> Iterator[WarmTest]:
    settings, progress = Settings(python=project.python, **options), Progress()
    with contextlib.chdir(project.root), contextlib.redirect_stderr(io.StringIO()):
        checkout = Checkout.find(project.root)
        target = Target.parse(checkout, test)
        with adapters.opened(checkout, settings, progress, [target.path]) as open_one:
            catalogue, lab = open_one.catalogue, open_one.lab
            case = catalogue.select([target])[0]
            found = adapters.scan_of(open_one.workspace, [case.path]).knobs
            knobs = [k for k in found if catalogue.reaches(k, case) and not k.echoes]
            originals.look_at(lab, [case])
            lab.check_warm_starts([case], originals.ON_OTHER_SEEDS, thoroughly=True)
            baseline = originals.sample(lab, case, originals.RUNS_TO_SEE_RANDOMNESS)
            yield WarmTest(case, knobs, baseline, lab, open_one.workspace.runner)
