"""What a guard returns, and the measurements that some guards make."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum

from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Remark
from flakyfix.core.requests import Fault, Witness
from flakyfix.core.trials import Outcome


class Support(StrEnum):
    """How a guard ended. The values are the JSON's."""

    PASSED = "passed"
    FAILED = "failed"
    NO_EVIDENCE = "no-evidence"


@dataclass(frozen=True)
class Timing:
    """The seconds of one run, before and after a change."""

    before: float
    speedup: float
    least_speedup: float  # what is left of it if the noise favoured the change
    pairs: int
    # The parts that other tests of a suite share, by fixture. The empty name is the
    # import of the test's module.
    shared_before: Mapping[str, float]
    shared_after: Mapping[str, float]

    @property
    def after(self) -> float:
        return self.before / self.speedup

    @property
    def saving(self) -> float:
        return self.before - self.after


def suite_saving(timings: Iterable[tuple[str, Timing]]) -> float:
    """Seconds saved in one run of the suite, from timings and their tests' paths.

    A shared fixture is set up once, and a module is imported once.
    """
    saving = 0.0
    before: dict[str, float] = {}
    after: dict[str, float] = {}
    for path, timing in timings:
        saving += timing.before - sum(timing.shared_before.values())
        saving -= timing.after - sum(timing.shared_after.values())
        for name, seconds in timing.shared_before.items():
            before.setdefault(name or path, seconds)
        for name, seconds in timing.shared_after.items():
            after.setdefault(name or path, seconds)
    return saving + sum(before.values()) - sum(after.values())


@dataclass(frozen=True)
class FailureCount:
    runs: int
    failures: int
    bound: float | None = None  # None if the runs support no bound
    interval: tuple[float, float] | None = None
    # Some of the runs, for the report, each with the index of its seed.
    kept: tuple[tuple[int, Outcome], ...] = ()
    pooled_cases: int = 1  # how many cases share `runs` and `bound`
    own_runs: int | None = None  # this case's runs, if it is pooled


@dataclass(frozen=True)
class Finding:
    support: Support
    remark: Remark
    reason: Reason | None = None  # None if it passed
    timing: Timing | None = None
    count: FailureCount | None = None
    witness: Witness | None = None  # what a failure rests on
    faults: tuple[Fault, ...] = ()  # those that the witness has switched on
    note: Remark | None = None  # what a reviewer should know, although it passed


def passes(remark: Remark) -> Finding:
    return Finding(Support.PASSED, remark)


def fails(reason: Reason, remark: Remark) -> Finding:
    return Finding(Support.FAILED, remark, reason)


def lacks_evidence(reason: Reason, remark: Remark) -> Finding:
    return Finding(Support.NO_EVIDENCE, remark, reason)


@dataclass(frozen=True)
class GuardResult:
    """One guard's finding on one test."""

    name: str
    part: int  # of the promise
    test: str
    finding: Finding
