"""The evidence that a shard hands to `merge`. These records are the file's format."""

from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from flakyfix.core.edits import Edit
from flakyfix.core.findings import Timing
from flakyfix.core.reasons import Reason
from flakyfix.core.results import Cost, TestResult
from flakyfix.core.shards import Shard
from flakyfix.core.trials import Case, HiddenSource, Seeding
from flakyfix.store.identity import digest, plain_edits

FORMAT = 1
# The seeds of any further attempt would run into those of the next stage.
_MOST_ATTEMPTS = 50
_WITHOUT_CHANGE = ("unchanged", "unconfirmed", "refused")


def _inside(path: str) -> str:
    parts = PurePosixPath(path.replace("\\", "/")).parts
    if not parts or ".." in parts or PureWindowsPath(path).anchor:
        raise ValueError(f"{path!r} is not a path inside the repository")
    return path


Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
InsidePath = Annotated[str, AfterValidator(_inside)]
Count = Annotated[int, Field(ge=0)]
# A passing run: its seed's index, and what tells whether it differs from the others.
Run = tuple[Count, int, bool, tuple[HiddenSource, ...]]


class _Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, strict=True, extra="forbid", allow_inf_nan=False
    )


class Source(_Record):
    commit: str
    tracked: Digest  # of the tracked files, as they are on disk
    untracked: dict[InsidePath, Digest]  # Python files; jobs differ in which they have


class Terms(_Record):
    """The settings that decide what a confirmed change means."""

    seed: Count
    max_flake: Annotated[float, Field(ge=0.0001, le=0.5)]
    quick: bool
    headroom: Annotated[float, Field(ge=1)]
    min_saving: float
    goal: str
    pytest_args: tuple[str, ...]
    folder: str  # in which pytest was called


class Origin(_Record):
    """Evidence adds up only where `shards.imports` finds no difference in these."""

    source: Source
    environment: dict[str, str]  # flakyfix, Python, the platform and every package
    terms: Terms


class TextEdit(_Record):
    path: InsidePath
    offset: Count
    old: str
    new: str

    @classmethod
    def of(cls, edit: Edit) -> Self:
        old, new = edit.old.decode(), edit.new.decode()
        return cls(path=edit.path, offset=edit.offset, old=old, new=new)

    @property
    def edit(self) -> Edit:
        return Edit(self.path, self.offset, self.old.encode(), self.new.encode())


def setting_name(edits: tuple[Edit, ...]) -> str:
    """Names a setting in every clone of one source."""
    return digest(plain_edits(edits))


class Attempt(_Record):
    """An entry of the exporting store's ledger."""

    test: str  # a case's id, or a function's where its cases share one bound
    number: Annotated[int, Field(ge=0, lt=_MOST_ATTEMPTS)]
    setting: Digest


class Failure(_Record):
    """A run or a guard that speaks against a setting."""

    setting: Digest
    test: str
    reason: Reason
    detail: str


class Tally(_Record):
    """What is known of one test that a change reaches."""

    case: Case
    seeding: Seeding
    limit: Annotated[float, Field(gt=0)]  # seconds, after which a run has hung
    timing: Timing | None
    sample_runs: Count  # made before the confirmation
    sample_failures: Count = 0  # of a test that fails as often without the change
    attempt: Attempt | None  # None if the test gets no failure bound
    # Whether it is the nearest to failing of the cases that share its bound, or alone.
    is_tightest: bool
    runs: tuple[Run, ...]

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        _inside(self.case.path)
        if self.timing and (self.timing.speedup <= 0 or self.timing.before < 0):
            raise ValueError("a time is not positive")
        if self.sample_failures > (0 if self.attempt else self.sample_runs):
            raise ValueError("a count of failures is impossible")
        if self.attempt and self.attempt.test not in (self.case.id, self.case.function):
            raise ValueError("an attempt belongs to another test")
        return self


class Reliance(_Record):
    """A change adds `keyword`, and counts on one of `tests` to use the default."""

    keyword: str
    tests: tuple[str, ...]  # functions


class Proposal(_Record):
    """A change against which nothing spoke. `merge` decides if it is confirmed."""

    edits: Annotated[tuple[TextEdit, ...], Field(min_length=1)]
    # The edits that its tests ran with: its own, and those of earlier changes.
    tested_edits: tuple[TextEdit, ...]
    step: Count  # its place among the changes of its call
    # One for each reached test, once all guards but the confirmation have passed.
    tallies: tuple[Tally, ...]
    # The tuned test's first. With tallies, they read as they would once confirmed.
    results: Annotated[tuple[TestResult, ...], Field(min_length=1)]
    # Exports of 0.2.0 lack the rest.
    files: tuple[str, ...] = ()  # the test files that have to pass whole with it
    ran_alone: bool = False  # those files ran without the other changes of its call
    reliances: tuple[Reliance, ...] = ()

    @property
    def test(self) -> str:
        return self.results[0].id

    @property
    def setting(self) -> str:
        return setting_name(tuple(each.edit for each in self.edits))

    @property
    def tested_setting(self) -> str:
        return setting_name(tuple(each.edit for each in self.tested_edits))

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not set(self.edits) <= set(self.tested_edits):
            raise ValueError("a change was not tested with its own edits")
        tuned = self.results[0]
        if not self.tallies:
            if len(self.results) > 1 or tuned.draft is None or not is_plain(tuned):
                raise ValueError("a change without runs is not a draft")
            return self
        tallied = [tally.case.id for tally in self.tallies]
        named = {result.id for result in self.results}
        named.update(guard.test for guard in tuned.guards)
        if len(set(tallied)) < len(tallied) or not named.issubset(tallied):
            raise ValueError("a test that a change reaches has no single tally")
        if not tuned.guards or tuned.verdict not in ("faster", "stabilised"):
            raise ValueError("a change has no guards, or no verdict of `tune`")
        edited = {edit.path for edit in self.tested_edits}
        if any(c.path not in edited for each in self.results for c in each.changes):
            raise ValueError("a result names a change that no edit makes")
        settings = {tally.attempt.setting for tally in self.tallies if tally.attempt}
        if settings - {self.tested_setting}:
            raise ValueError("a change's runs were made with other edits")
        return self


class Export(_Record):
    # With these two first, a snapshot takes the file for output, and not for source.
    version: Literal[1] = Field(alias="schema")
    tool: Literal["flakyfix"]
    call: Digest  # random, and the same in all copies of one call's export
    started: float  # seconds since the epoch
    finished: bool
    shard: Shard
    split: Digest  # the same in the shards of one job
    origin: Origin
    shown_environment: dict[str, str]
    repeat: str
    cost: Cost
    notes: tuple[str, ...]
    tests: tuple[TestResult, ...]  # those with no change and no draft
    proposals: tuple[Proposal, ...]
    attempts: tuple[tuple[float, Attempt], ...]  # each with the start of its call
    failures: tuple[Failure, ...]
    only_adds_runs: bool = False  # its proposals are imported, perhaps from many calls

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if any(test.draft or not is_plain(test) for test in self.tests):
            raise ValueError("a test claims a change, and there is no evidence for it")
        listed = {attempt for _, attempt in self.attempts}
        for proposal in self.proposals:
            if any(t.attempt and t.attempt not in listed for t in proposal.tallies):
                raise ValueError("an attempt is not in the ledger")
        for test in (*self.tests, *(r for p in self.proposals for r in p.results)):
            if not 0 <= test.failures <= test.runs or (
                test.draft and test.draft.runs < 0
            ):
                raise ValueError("a count of runs is impossible")
            for each in test.assertions:
                spreads = filter(None, (each.before, each.after))
                if any(len(s.values) != len(s.bounds) for s in spreads):
                    raise ValueError("an assertion has values without bounds")
        return self


def is_plain(test: TestResult) -> bool:
    """Whether it claims no confirmed change."""
    claims = test.changes or test.confirmations or test.speedup
    return test.verdict in _WITHOUT_CHANGE and not claims
