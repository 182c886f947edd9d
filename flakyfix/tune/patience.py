"""How long a search goes on, and when it lets other units go first.

These rules only ever end a search or put it off. What a search accepts is decided in
loop.py.
"""

import math

from flakyfix.core.knobs import Values
from flakyfix.core.ranges import is_as_mild
from flakyfix.core.records import CHEAP_SECONDS
from flakyfix.proof.guards import headroom
from flakyfix.proof.guards.other_seeds import SAMPLE
from flakyfix.tune.tried import History, Tried
from flakyfix.tune.workbench import Workbench

# The search may take this many times the original's time, and these seconds more. Each
# witness that sends it back allows some more.
_SEARCH_TIMES = 2
_SEARCH_SECONDS = 3.0
_TIMES_FOR_A_WITNESS = 1
# While other units lack time, a survey's search gets less. Until it has a change, it
# may also take about as long as the start of another unit's process would.
_SEARCH_TIMES_OF_SURVEY = 0.5
_SEARCH_SECONDS_OF_SURVEY = 1.5
# Where the proof needs much of the time left, this share may pass without a gain.
_SHARE_WITHOUT_GAIN = 0.1
_SHARE_IF_RESUMED = 0.02  # enough to go over the stored runs again
# If a cut to this share of the time fails on another seed, little is left to gain.
_MILD_CUT = 0.25
# A setting that keeps less of the time than this is worth following up at once.
_PROMISING_SHARE = 0.75
# A change that keeps this share of the time is dear to run on other seeds.
_DEAR_SHARE = 0.35
# To see a thin margin, find a milder cut and prove that takes this many proofs' time.
_PROOFS_FOR_MORE_ROOM = 3


class Patience:
    """Of the search for a cut. A cure is searched until its budget ends."""

    def __init__(self, bench: Workbench, tried: History) -> None:
        self._bench, self._tried = bench, tried
        self._witnesses = 0
        # Of all that were accepted, and what was then left of the budget.
        self._least_cost = self._left_at_gain = math.inf

    def note_accepted(self, tried: Tried) -> None:
        if tried.cost < self._least_cost:
            self._least_cost, self._left_at_gain = tried.cost, self._bench.budget.left

    def note_witness(self) -> None:
        self._witnesses += 1

    def is_content_with(self, best: Tried) -> bool:
        """Whether the search should end at a change that is worth a patch."""
        bench = self._bench
        if bench.is_survey:
            return self._is_long(seconds_of_survey=0)
        share = _SHARE_IF_RESUMED if bench.is_resumed else _SHARE_WITHOUT_GAIN
        is_stuck = bench.budget.left < (1 - share) * self._left_at_gain
        is_hard = bool(is_stuck or self._witnesses)
        return (is_hard and bench.has_just_time_to_prove(best)) or self._is_long()

    def lets_others_go_first(self) -> bool:
        """A search that has no change and promises little goes on after their turns."""
        if not self._bench.may_wait or self._is_on_a_trail():
            return False
        return self._is_long() or any(
            tried.cost > _MILD_CUT * self._bench.seconds
            for tried in self._tried
            if tried.against
            and tried.against.name in (SAMPLE.name, headroom.GUARD.name)
        )

    def puts_off(self, values: Values) -> bool:
        """A cut that can only be mild is dear to find and to prove."""
        return self._bench.may_wait and any(
            each.is_rejected and self.is_dear(each) and is_as_mild(values, each.values)
            for each in self._tried
        )

    def is_dear(self, tried: Tried) -> bool:
        return tried.cost > _DEAR_SHARE * max(self._bench.seconds, CHEAP_SECONDS)

    def has_time_for_more_room(self, tried: Tried) -> bool:
        """If no milder cut could be proved, a thin margin can change nothing."""
        needed = self._bench.seconds_of_proof(tried)
        return not needed < self._bench.budget.left < _PROOFS_FOR_MORE_ROOM * needed

    @property
    def undoes_idle_edits(self) -> bool:
        """Even once it is content. They matter to a patch, but not to an estimate."""
        return not self._estimates_only

    @property
    def _estimates_only(self) -> bool:
        return self._bench.is_survey and self._bench.is_hurried

    def _is_on_a_trail(self) -> bool:
        """Some setting has passed in less time, and nothing was rejected yet."""
        most = _PROMISING_SHARE * self._bench.seconds
        has_gained = any(t.cost < most and not t.failures for t in self._tried)
        return has_gained and not any(tried.is_rejected for tried in self._tried)

    def _is_long(self, seconds_of_survey: float = _SEARCH_SECONDS_OF_SURVEY) -> bool:
        bench = self._bench
        spent = sum(tried.seconds for tried in self._tried)
        if self._estimates_only:
            return spent >= _SEARCH_TIMES_OF_SURVEY * bench.seconds + seconds_of_survey
        times = _SEARCH_TIMES + _TIMES_FOR_A_WITNESS * self._witnesses
        return spent >= times * bench.seconds + _SEARCH_SECONDS
