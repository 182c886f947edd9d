"""`verify`: finds the tests that a change reaches, and reviews each.

The snapshot holds the changed code. "The original" is that with the test code put
back as it was.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from flakyfix.config.settings import Settings
from flakyfix.core.budget import Budget
from flakyfix.core.edits import Edit, apply
from flakyfix.core.errors import BudgetSpent, UserError
from flakyfix.core.findings import Finding, GuardResult, fails, lacks_evidence, passes
from flakyfix.core.knobs import Knob
from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import Refusal, Remark, remark
from flakyfix.core.sites import Site
from flakyfix.core.stages import Assessment, Decision, Review
from flakyfix.core.trials import Case, ObservedReach
from flakyfix.git import patches
from flakyfix.git.checkout import changed_lines
from flakyfix.git.revision import Revision
from flakyfix.lab import project as adapters
from flakyfix.lab.subjects import Subjects
from flakyfix.proof.decision import decide
from flakyfix.proof.edited import find_edited
from flakyfix.proof.guards import assertions, files, reach
from flakyfix.proof.reviewing import Reviewer, concluded
from flakyfix.report.progress import Progress
from flakyfix.run.workspace import Workspace
from flakyfix.scan import Scan, test_code
from flakyfix.tune.suite import budget_for_one

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Verification:
    reviews: tuple[Review, ...] = ()
    diff: bytes = b""
    notes: tuple[Remark, ...] = ()


def verify(
    workspace: Workspace,
    settings: Settings,
    revision: Revision,
    knobs_only: bool,
    total: Budget,
    progress: Progress,
) -> Verification:
    tests = test_code([*workspace.snapshot.sources, *revision.before], settings)
    revision = revision.following_moves(tests.__contains__, settings.pytest_names)
    paths = [path for path in revision.differing() if path in tests]
    if not paths:
        return Verification(notes=(remark("note.no-test-code"),))
    progress.stage("finding the tests that the change reaches")
    return _Verifier(
        workspace, settings, revision, paths, knobs_only, total, progress
    ).run()


class _Verifier:
    def __init__(
        self,
        workspace: Workspace,
        settings: Settings,
        revision: Revision,
        paths: Sequence[str],
        knobs_only: bool,
        total: Budget,
        progress: Progress,
    ) -> None:
        self._workspace = workspace
        self._settings = settings
        self._revision = revision
        self._knobs_only = knobs_only
        self._total = total
        self._progress = progress
        self._before = {path: revision.before[path] or b"" for path in paths}
        self._after = {path: revision.after[path] or b"" for path in paths}
        self._reverts = tuple(
            Edit(path, 0, self._after[path], self._before[path])
            for path in paths
            if revision.after[path] is not None
        )
        self._old = adapters.scan_of(workspace, settings, paths, self._before)
        self._new = adapters.scan_of(workspace, settings, paths)
        for error in self._new.errors:
            if error.path in paths:
                where = f"{error.path}:{error.line or 1}"
                raise UserError(error.slug, f"{where}: {error.message}")
        self._change = find_edited(
            revision, self._old, self._new, paths, settings, knobs_only
        )
        self._edited = self._change.old_values
        self._catalogue = adapters.catalogue_of(workspace, progress)
        self._suite = adapters.ProjectSuite(
            workspace, settings, self._catalogue, self._new
        )

    def run(self) -> Verification:
        touched_before, touched = self._touched()
        edited = list(self._edited)
        by_knobs = {test for knob in edited for test in knob.tests}
        cases = self._catalogue.cases_of(touched | by_knobs)
        reaching = self._catalogue.knobs_by_case(edited, cases)
        cases = [
            c for c in cases if reaching[c] or self._catalogue.static_id(c, touched)
        ]
        known = {case.id for case in cases}

        observed = ObservedReach((), finished=True)
        if edited:
            seen = self._within_budget(lambda: self._suite.observe(edited, known))
            observed = seen or ObservedReach((), finished=False)
        missed = [c for c in observed.cases if c.id not in known and not c.dormant]
        reviews = {review.test: review for review in self._reviews(cases, missed)}
        if edited:
            _add_to_all(reviews, reach.GUARD.name, reach.check(observed))
        self._run_whole_files(reviews, [*cases, *missed])
        absent = touched_before | touched | by_knobs
        absent -= {self._catalogue.static_id(case, absent) for case in cases}
        diff = patches.diff(self._before, self._after)
        return Verification((*reviews.values(), *self._absent(absent)), diff)

    def _touched(self) -> tuple[set[str], set[str]]:
        """The tests with a change beyond a knob's digits: as they were, and now."""
        if self._knobs_only:
            return set(), set()
        old_sites = [*_sites(self._old.knobs), *self._change.old_sites]
        old = _without_digits(self._before, old_sites)
        new = _without_digits(self._after, _sites(self._change.knobs))
        removed = {path: changed_lines(new[path], old[path]) for path in old}
        added = {path: changed_lines(old[path], new[path]) for path in old}
        before = set(self._old.tests_touching(removed))
        touched = before.union(self._new.tests_touching(added))
        present = self._workspace.snapshot.digests
        return before, {test for test in touched if _path(test) in present}

    def _within_budget(
        self, work: Callable[[], _Result], title: str = ""
    ) -> _Result | None:
        budget = budget_for_one(self._settings, self._total)
        if title:
            self._progress.start(title, budget)
        result = None
        try:
            with adapters.spending(self._workspace.runner, budget):
                result = work()
        except BudgetSpent:
            pass
        if budget.was_interrupted:
            raise KeyboardInterrupt
        return result

    def _reviews(
        self, cases: Sequence[Case], missed: Sequence[Case]
    ) -> Iterator[Review]:
        """The source does not show which knobs the `missed` cases use."""
        workspace, settings = self._workspace, self._settings
        runs = adapters.WorkerRuns(workspace.runner, settings.fork)
        before = Subjects(runs, workspace.ledger, settings, self._reverts)
        after = Subjects(runs, workspace.ledger, settings)
        reviewer = Reviewer(before, after, self._suite, settings, self._progress)
        by_case = self._catalogue.knobs_by_case(self._change.knobs, cases)
        by_case.update({case: list(self._edited) for case in missed})
        for case, knobs in by_case.items():
            edited = {
                knob: self._edited[knob] for knob in knobs if knob in self._edited
            }
            work = partial(reviewer.review, case, knobs, edited)
            review = self._within_budget(work, case.id)
            if review and case.function in self._revision.untraced_tests:
                finding = lacks_evidence(Reason.TESTS_UNSEEN, remark("reach.moved"))
                review = _with(review, reach.GUARD.name, reach.GUARD.part, finding)
            if review:
                yield review

    def _run_whole_files(
        self, reviews: dict[str, Review], cases: Sequence[Case]
    ) -> None:
        paths = {case.path for case in cases} | self._files_with_fewer_sizes()
        paths.update(self._suite.affected_files(list(self._edited)))
        if not paths:
            return
        whole = self._suite.files_around(sorted(paths), self._reverts, (), cases)

        def compare() -> dict[str, str | None] | None:
            self._progress.guard(files.GUARD.name, "")
            # Always both: only the run before can show that cases were deleted.
            if whole.after(0).finished and whole.before(0).finished:
                return files.broken_tests(whole)
            return None

        broken = self._within_budget(compare)
        if broken is None:
            finding = lacks_evidence(Reason.TESTS_UNSEEN, remark("files.unfinished"))
            _add_to_all(reviews, files.GUARD.name, finding)
            return
        functions = {case.function for case in self._catalogue.cases_in(sorted(paths))}
        for test, error in broken.items():
            if error is None and test.partition("[")[0] not in functions:
                continue  # the whole function is gone, which `_absent` reports
            review = reviews.get(test) or Review(test, Decision.CONFIRMED)
            finding = files.broken(test, error)
            reviews[test] = _with(review, files.GUARD.name, files.GUARD.part, finding)
        if not broken:
            count = len(whole.after(0).statuses)
            finding = passes(remark("files.as-before", count=count))
            _add_to_all(reviews, files.GUARD.name, finding)

    def _files_with_fewer_sizes(self) -> set[str]:
        """Deleting a size from a parametrize list edits no knob that is left."""

        def sizes(scan: Scan) -> Counter[str]:
            listed = [knob for knob in scan.knobs if knob.form == "parametrize"]
            return Counter(test for knob in listed for test in knob.tests)

        fewer = sizes(self._old) - sizes(self._new)
        return {_path(test) for test in fewer} & self._workspace.snapshot.digests.keys()

    def _absent(self, tests: set[str]) -> Iterator[Review]:
        """Tests that the change touches, and that pytest does not collect."""
        every_line = {
            path: set(range(source.count(b"\n") + 2))
            for path, source in self._after.items()
        }
        remaining = set(self._new.tests_touching(every_line))
        remaining.update(self._revision.untraced_origins.values())
        for test in sorted(tests):
            problem = self._catalogue.problem([test])
            if problem:
                refusal = Refusal(Reason.SKIPPED, problem)
                yield Review(test, Decision.UNCONFIRMED, refusal=refusal)
            elif test not in remaining and _path(test) in self._after:
                finding = fails(Reason.ASSERTION_LOST, remark("assertions.test-gone"))
                guard = assertions.GUARD
                yield _with(
                    Review(test, Decision.CONFIRMED), guard.name, guard.part, finding
                )


def _add_to_all(reviews: dict[str, Review], name: str, finding: Finding) -> None:
    for test, review in reviews.items():
        if review.decision is Decision.CONFIRMED:
            reviews[test] = _with(review, name, files.GUARD.part, finding)


def _with(review: Review, name: str, part: int, finding: Finding) -> Review:
    """The review, decided anew with one more finding."""
    old = review.assessment or Assessment({}, review.decision)
    results = (*old.results, GuardResult(name, part, review.test, finding))
    decision, cause = decide(results, is_finished=review.decision is Decision.CONFIRMED)
    return concluded(
        review, replace(old, decision=decision, results=results, cause=cause)
    )


def _sites(knobs: Sequence[Knob]) -> list[Site]:
    return [site for knob in knobs for site in knob.sites]


def _without_digits(
    sources: Mapping[str, bytes], sites: Sequence[Site]
) -> dict[str, bytes]:
    """The sources with the numbers at these sites left out."""
    return {
        path: apply(source, {_deletion(site) for site in sites if site.path == path})
        for path, source in sources.items()
    }


def _deletion(site: Site) -> Edit:
    return Edit(site.path, site.offset, site.text.encode(), b"")


def _path(test: str) -> str:
    return test.partition("::")[0]
