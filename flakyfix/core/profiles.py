"""Where one run of a test spends its time."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class TimedCall:
    """A function outside the test code, with all that it calls."""

    name: str  # dotted, such as `sklearn.svm.SVC.fit`
    where: str  # `path:line` of the call in test code
    share: float  # of the run's time


@dataclass(frozen=True)
class Profile:
    calls: tuple[TimedCall, ...] = ()  # the slowest first
    # By `path:line` of test code, the share of the time spent there or in its calls.
    lines: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Observation:
    """What the first run of a test showed, beside its outcome."""

    profile: Profile
