"""What the driver and the probe say to each other, one JSON object on each line.

A probe is a stack of forked processes, of which only the newest reads requests.

    fork      starts a new process on top of the stack        -> no body
    preload   imports modules ahead of the runs               -> Preloaded
    collect   starts pytest, and stops it after collection    -> Listing
    run       runs collected cases, and ends the process      -> RunReply
    time      times collected cases, and ends the process     -> one Timing for each
    task      calls a module of the probe, and ends it too    -> TaskReply
    exit      ends the process

Without `fork`, the same requests make a fresh run.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union

if TYPE_CHECKING:  # the driver imports this module, and has no use for the others
    from .checks.assertion_record import AssertionSummary
    from .seeds.seeder import RandomnessSummary

IN_A_CHILD = " in a child: "  # marks the id of an assertion that a child process ran
# The signal that asks a process to give up its work and clean up. Tests and event
# loops install their own handlers for SIGINT.
INTERRUPT_SIGNAL = "SIGUSR2"
# The hits of a step beyond these may go uncounted, so that a busy loop is not slowed.
MOST_HITS = 100


class Seeds(TypedDict):
    seed: int
    held: list[str]
    literals: list[int]


class Setup(TypedDict):
    """How the code that is imported or run next is changed."""

    instrument: bool
    seeds: Seeds | None  # None leaves the test's own seeds alone


class ForkRequest(TypedDict):
    op: Literal["fork"]


class ExitRequest(TypedDict):
    op: Literal["exit"]


class PreloadRequest(TypedDict):
    op: Literal["preload"]
    setup: Setup
    modules: list[str]
    installed: bool  # the modules are installed packages, not the project's


class CollectRequest(TypedDict):
    op: Literal["collect"]
    setup: Setup
    args: list[str]
    # The name of a test function, if this process is to observe its first run.
    observe: str | None
    # List the imports, and the code that each case cannot use. A run needs neither.
    describes: bool
    is_traced: bool  # whether the run that follows needs counters


# A path, a byte offset, how many bytes go, and the new ones as Latin-1 text.
Splice = tuple[str, int, int, str]
Wrap = tuple[str, str, int, str, float]  # the fields of its namesake in core/trials.py


class RunRequest(TypedDict):
    op: Literal["run"]
    setup: Setup
    indices: list[int]  # into the listing's cases
    mode: str  # see core/trials.py
    faults: list[Splice]
    wraps: list[Wrap]
    cache_compilations: bool
    learn: bool  # report what was imported


class TimeRequest(TypedDict):
    op: Literal["time"]
    indices: list[int]


class TaskRequest(TypedDict):
    op: Literal["task"]
    module: str
    arguments: dict[str, Any]  # their form is up to the module


WorkRequest = Union[ExitRequest, CollectRequest, RunRequest, TimeRequest, TaskRequest]
Request = Union[ForkRequest, PreloadRequest, WorkRequest]


class Message(TypedDict):
    """Each line from the probe."""

    pid: int
    cpu_seconds: float  # of that process and its ended children
    # "answer" carries a reply. "alive" only shows that the process is cleaning up.
    # With "child-exit", the sender is the newest process again.
    kind: Literal["answer", "alive", "child-exit"]
    body: object  # the reply, or the child's exit code


class Preloaded(TypedDict):
    """The state of a process, as far as it decides whether runs may fork from it."""

    loaded: dict[str, str]  # project file -> digest of the source that was compiled
    holds_randomness: bool  # each fork would repeat numbers that should vary
    follows_setup: bool  # it has met a seed or test code, which `Setup` changes
    has_clean_up: bool  # project code wants to run when this process ends
    plugin_threads: int  # threads that installed pytest plugins run for themselves


UnusedSpan = tuple[int, int, int, int]  # the fields of a `Span`


class ListedCase(TypedDict):
    """The fields of a `Case`."""

    id: str
    function: str
    position: int
    family: str
    numbers: list[float]
    selected: bool
    dormant: bool
    order: int
    unused: list[UnusedSpan]


class Listing(TypedDict):
    cases: list[ListedCase]
    errors: list[str]
    skipped: list[str]  # why whole files were skipped
    state: Preloaded | None  # None if pytest stopped before collection was over
    modules: list[ImportedModule]  # empty unless the request said `describes`


class Execution(TypedDict):
    """The fields of an `Outcome` that tell how a case ran."""

    status: Literal["passed", "failed", "errored", "skipped"]
    error: str
    seconds: float
    shared_seconds: dict[str, float]
    import_seconds: float
    lazy_import_seconds: float
    waited_seconds: float
    arcs: list[tuple[str, int, int, int]]
    trace_broken: bool
    operands: list[tuple[str, bool, dict[str, int]]]
    lengths: list[int]
    warnings: list[str]


class CaseResult(TypedDict):
    execution: Execution
    assertions: AssertionSummary
    randomness: RandomnessSummary


class ImportedModule(TypedDict):
    name: str
    path: str | None  # in the repository; None for an installed module


class SampledCall(TypedDict):
    name: str
    where: str
    share: float


CostKind = Literal["workers", "compiling", "sleeping", "hypothesis", "dates", "fixture"]


class SampledCost(TypedDict):
    kind: CostKind
    where: str
    share: float


class SampledProfile(TypedDict):
    calls: list[SampledCall]
    lines: dict[str, float]
    costs: list[SampledCost]


Span = tuple[str, int, int, int, int]


class SeenDefault(TypedDict):
    name: str
    value: int
    position: int | None


class SeenCall(TypedDict):
    span: Span
    defaults: list[SeenDefault]


DataKind = Literal["rows", "text", "array", "frame"]


class SeenValue(TypedDict):
    span: Span
    shape: list[int]
    can_be_sliced: bool
    rows_for_classes: int
    kind: DataKind


class Observed(TypedDict):
    """The fields of an `Observation`. Its parts mirror `core/profiles.py` too."""

    profile: SampledProfile
    calls: list[SeenCall]
    values: list[SeenValue]


class RunReply(TypedDict):
    results: list[CaseResult]
    loaded: dict[str, str]
    # These two are empty unless the request said `learn`.
    modules: list[ImportedModule]
    foreign: list[str]  # files that came from the checkout instead of the worktree
    observed: Observed | None  # if the collection was asked to `observe`


class Timing(TypedDict):
    seconds: float
    profile: SampledProfile | None  # of a slow function, with its last case


class TaskReply(TypedDict):
    result: dict[str, Any]
