"""Notes how each confirmation is charged to the ledger, which an export has to say."""

from collections.abc import Sequence
from dataclasses import dataclass

from flakyfix.config.settings import Settings
from flakyfix.core.edits import Edit
from flakyfix.core.knobs import Values, edits_for
from flakyfix.core.subject import Request
from flakyfix.core.trials import Case, Trial
from flakyfix.lab.ports import Ledger, Runs
from flakyfix.lab.subjects import Subjects
from flakyfix.proof.evidence import Attempts


@dataclass(frozen=True)
class Charge:
    attempt: int
    pool: tuple[Case, ...]  # the cases that share the attempt, the tightest first
    trial: Trial  # the confirming run on the seed of index 0


Charges = dict[tuple[str, tuple[Edit, ...]], Charge]  # by a case's id and its edits


class ChargedSubjects(Subjects):
    def __init__(self, runs: Runs, ledger: Ledger, settings: Settings) -> None:
        super().__init__(runs, ledger, settings)
        self.charges: Charges = {}

    def attempts(
        self, case: Case, values: Values, pool: Sequence[Case] = ()
    ) -> Attempts:
        attempts = super().attempts(case, values, pool)
        key = case.id, edits_for(values)
        known = self.charges.get(key)
        # An estimate of the cost asks too, and names no pool.
        if pool or known is None or not known.pool:
            seeding = self.baseline(case).seeding
            trial = self.trial(case, seeding, Request(values, "confirm", 0))
            self.charges[key] = Charge(attempts.peek(), tuple(pool), trial)
        return attempts
