"""Decides which stored outcome may answer a trial."""

from flakyfix.core.trials import Outcome, Trial
from flakyfix.run.jobs import Warmth
from flakyfix.store.database import Store
from flakyfix.store.identity import Identity

# Limits follow measured times, so they differ a little from call to call. A stored
# time-out stands unless it had less than this share of the present limit.
_COMPARABLE_LIMIT = 0.5


class StoredRuns:
    """Outcomes by trial and warmth."""

    def __init__(self, store: Store, identity: Identity) -> None:
        self.reused = 0  # runs that earlier calls made
        self._store = store
        self._identity = identity
        self._counted: set[int] = set()  # hashes, as there may be very many

    def find(self, trial: Trial, warmth: Warmth) -> Outcome | None:
        """An outcome from this warmth or a cooler one. A warmer one is not trusted."""
        subject = self._identity.subject(trial)
        for level in range(warmth, -1, -1):
            mode = self._mode_key(trial, Warmth(level))
            outcome = self._store.outcome(subject, trial.seed, mode)
            if outcome is not None and not _was_cut_short(outcome, trial):
                return outcome
        return None

    def record(self, trial: Trial, warmth: Warmth, outcome: Outcome) -> None:
        is_failure = not outcome.passed
        if outcome.status == "timed out":
            # The other stages stop runs early on purpose.
            is_failure = trial.stage == "confirm"
        subject, mode = self._identity.subject(trial), self._mode_key(trial, warmth)
        self._store.record(subject, trial.seed, mode, outcome, is_failure)
        self._counted.add(self._hash(trial))

    def count_reuse(self, trial: Trial) -> None:
        """Count a stored run once, unless this call made it."""
        trial_hash = self._hash(trial)
        if trial_hash not in self._counted:
            self._counted.add(trial_hash)
            self.reused += 1

    def _hash(self, trial: Trial) -> int:
        return hash((self._identity.subject(trial), trial.seed, trial.mode))

    def _mode_key(self, trial: Trial, warmth: Warmth) -> str:
        if warmth == Warmth.FRESH:
            return self._identity.mode(trial.mode)
        return self._identity.mode(f"{trial.mode} after {warmth.name.lower()}")


def _was_cut_short(outcome: Outcome, trial: Trial) -> bool:
    had_less_time = outcome.seconds < _COMPARABLE_LIMIT * trial.limit
    return outcome.status == "timed out" and had_less_time
