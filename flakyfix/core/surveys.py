"""What `survey` found. These records are its JSON output."""

import json
from dataclasses import asdict, dataclass, field
from enum import StrEnum

from flakyfix.core.knobs import Number
from flakyfix.core.profiles import TimedCall
from flakyfix.core.results import SCHEMA, Cost


class Prospect(StrEnum):
    """What the probes of a test suggest. The values are the JSON's."""

    ROOMY = "roomy"
    CHECKS_LITTLE = "checks-little"  # it passes with a single step
    AT_LIMIT = "at-limit"
    FIXED_COST = "fixed-cost"
    EASIER_WITH_LESS = "easier-with-less"
    FAILS = "fails"
    NOT_PROBED = "not-probed"


@dataclass(frozen=True)
class SurveyedKnob:
    path: str
    line: int
    name: str
    value: Number


@dataclass(frozen=True)
class SurveyedTest:
    """One test function. Times are in seconds, and None where they are not known."""

    id: str
    cases: int
    seconds: float  # of all its cases
    finding: Prospect = Prospect.NOT_PROBED
    expected_saving: float | None = None
    draft_seconds: float | None = None  # wall time, as are the next two
    quick_seconds: float | None = None  # of a proof under --quick
    cost_seconds: float | None = None  # of a proof at --max-flake
    knobs: list[SurveyedKnob] = field(default_factory=list)  # that its time hangs on
    calls: list[TimedCall] = field(default_factory=list)  # where its time goes
    is_timed: bool = True  # if not, it takes longer than `seconds`
    is_quick: bool = False  # so it was not worth a probe
    detail: str = ""  # without a saving: what spoke against less work, or what helps
    reason: str | None = None  # the slug of what keeps its numbers from being tried

    @property
    def is_unknown(self) -> bool:
        return self.expected_saving is None and not self.is_quick


@dataclass(frozen=True)
class FlakyTest:
    id: str
    passes: int
    failures: int


@dataclass(frozen=True)
class Survey:
    schema: int = SCHEMA
    tool: str = "flakyfix"
    command: str = "survey"
    tests: list[SurveyedTest] = field(default_factory=list)  # the best saving first
    flaky: list[FlakyTest] = field(default_factory=list)  # by --durations
    seconds: float = 0.0  # of one run of the suite
    expected_saving: float = 0.0
    next_command: str = ""
    cost: Cost = field(default_factory=Cost)
    unknown_seconds: float = 0.0  # of the tests whose saving is not known

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, allow_nan=False)
