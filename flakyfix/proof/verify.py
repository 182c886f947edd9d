"""`verify`: finds the tests that a change reaches, and reviews each.

The snapshot holds the changed code. "The original" is that with the test code put
back as it was.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from flakyfix.core.budget import Budget
from flakyfix.core.edits import Edit, apply
from flakyfix.core.errors import UserError
from flakyfix.core.file_runs import WholeFiles
from flakyfix.core.findings import Finding, GuardResult, fails, lacks_evidence, passes
from flakyfix.core.ids import function_of, path_of
from flakyfix.core.knobs import Knob
from flakyfix.core.reasons import Reason
from flakyfix.core.records import Decision, Review, Verification
from flakyfix.core.remarks import Refusal, remark
from flakyfix.core.sites import Site
from flakyfix.core.trials import Case, ObservedReach
from flakyfix.git import patches
from flakyfix.git.checkout import changed_lines
from flakyfix.git.revision import Revision
from flakyfix.lab import originals
from flakyfix.lab.project import Project, ProjectSuite, scan_of
from flakyfix.proof.change import Change, Findings, Guard
from flakyfix.proof.edited import find_edited
from flakyfix.proof.functions import each_case, within
from flakyfix.proof.guards import as_committed, files, reach
from flakyfix.proof.prove import GUARDS, STRENGTH_PART, prove, with_results
from flakyfix.run.worker import is_uncollected
from flakyfix.scan import Scan, is_test_data, test_code

_Result = TypeVar("_Result")
# Each test has a verdict of its own. These guards are applied once for them all.
_OF_WHOLE_CHANGE = (reach.RUNNABLE, reach.OBSERVED, files.GUARD)


def verify(
    project: Project, revision: Revision, knobs_only: bool, total: Budget
) -> Verification:
    workspace, settings = project.workspace, project.settings
    tests = test_code([*workspace.snapshot.sources, *revision.before], settings)
    revision = revision.following_moves(tests.__contains__, settings.pytest_names)
    paths = [p for p in revision.differing() if p in tests or is_test_data(p)]
    if not paths:
        return Verification(notes=(remark("note.no-test-code"),))
    project.progress.stage("finding the tests that the change reaches")
    return _Verifier(project, revision, paths, knobs_only, total).run()


class _Verifier:
    def __init__(
        self,
        project: Project,
        revision: Revision,
        paths: Sequence[str],
        knobs_only: bool,
        total: Budget,
    ) -> None:
        workspace, settings = project.workspace, project.settings
        self._project = project
        self._revision = revision
        self._total = total
        self._before = {path: revision.before[path] or b"" for path in paths}
        self._after = {path: revision.after[path] or b"" for path in paths}
        self._reverts = tuple(
            Edit(path, 0, self._after[path], self._before[path])
            for path in paths
            if revision.after[path] is not None
        )
        old = scan_of(workspace, paths, self._before)
        self._new = scan_of(workspace, paths)
        for error in self._new.errors:
            if error.path in paths:
                where = f"{error.path}:{error.line or 1}"
                raise UserError(error.slug, f"{where}: {error.message}")
        self._change = find_edited(
            revision, old, self._new, paths, settings, knobs_only
        )
        self._edited = self._change.old_values
        # These take all that is needed of the old scan, so that its memory is freed.
        self._touched = (set(), set()) if knobs_only else self._find_touched(old)
        self._fewer_sizes = _sizes(old) - _sizes(self._new)
        self._catalogue = project.catalogue
        self._suite = ProjectSuite(project, self._new)
        self._old_lab = project.lab_with(self._reverts)

    def run(self) -> Verification:
        touched_before, touched = self._touched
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
            _add_to_all(reviews, reach.OBSERVED, reach.finding_of(observed))
        self._run_whole_files(reviews, [*cases, *missed])
        absent = touched_before | touched | by_knobs
        absent -= {self._catalogue.static_id(case, absent) for case in cases}
        diff = patches.diff(self._before, self._after)
        return Verification((*reviews.values(), *self._absent(absent)), diff)

    def _find_touched(self, earlier: Scan) -> tuple[set[str], set[str]]:
        """The tests with a change beyond a knob's digits: as they were, and now."""
        old_sites = [*_sites(earlier.knobs), *self._change.old_sites]
        old = _without_digits(self._before, old_sites)
        new = _without_digits(self._after, _sites(self._change.knobs))
        removed = {path: changed_lines(new[path], old[path]) for path in old}
        added = {path: changed_lines(old[path], new[path]) for path in old}
        before = set(earlier.tests_touching(removed))
        touched = before.union(self._new.tests_touching(added))
        present = self._project.workspace.snapshot.digests
        return before, {test for test in touched if path_of(test) in present}

    def _within_budget(self, work: Callable[[], _Result]) -> _Result | None:
        budget = self._total.part(self._project.settings.budget)
        return within(self._project, budget, work)

    def _reviews(
        self, cases: Sequence[Case], missed: Sequence[Case]
    ) -> Iterator[Review]:
        """The source does not show which knobs the `missed` cases use."""
        by_case = self._catalogue.knobs_by_case(self._change.knobs, cases)
        by_case.update({case: list(self._edited) for case in missed})

        def blank(case: Case) -> Review:
            edited = {k: self._edited[k] for k in by_case[case] if k in self._edited}
            return Review(case.id, edited=tuple(edited.items()))

        def work(case: Case) -> Review:
            return self._review(blank(case), case, by_case[case])

        for case, found in each_case(self._project, by_case, self._total, work):
            review = found or replace(blank(case), obstacle=Refusal(Reason.BUDGET))
            if case.function in self._revision.untraced_origins:
                finding = lacks_evidence(Reason.TESTS_UNSEEN, remark("reach.moved"))
                review = _with(review, reach.OBSERVED, finding)
            is_skipped = review.obstacle and review.obstacle.reason is Reason.SKIPPED
            if not (is_skipped and case.dormant):
                yield review

    def _review(self, review: Review, case: Case, knobs: Sequence[Knob]) -> Review:
        lab, guards = self._old_lab, [g for g in GUARDS if g not in _OF_WHOLE_CHANGE]
        originals.look_at(lab, [case])
        look = lab.baselines[case].look
        if look.status == "skipped" or is_uncollected(look):
            lab = self._project.lab
            originals.look_at(lab, [case])
            guards = [guard for guard in guards if guard.part != STRENGTH_PART]
            review = replace(review, notes=(remark("note.new-test"),))
        obstacle = originals.why_it_cannot_run(lab.baselines[case])
        if obstacle:
            return replace(review, obstacle=obstacle)
        # The guards take a knob's `value` for the old one. Its sites keep the new.
        edited = dict(review.edited)
        old = {k: replace(k, value=edited.get(k) or k.value) for k in knobs}
        values = {old[knob]: knob.value for knob in edited}
        progress, others = self._project.progress, list(old.values())
        change = Change(values, [case], "review", lab, self._suite, progress, others)
        return replace(review, proof=prove(change, [_NOT_SKIPPED, *guards]))

    def _run_whole_files(
        self, reviews: dict[str, Review], cases: Sequence[Case]
    ) -> None:
        # Deleting a size from a parametrize list edits no knob that is left.
        present = self._project.workspace.snapshot.digests.keys()
        paths = present & map(path_of, self._fewer_sizes)
        paths.update(case.path for case in cases)
        if not paths and not self._edited:
            return

        def compare() -> tuple[WholeFiles, dict[str, str | None]] | None:
            self._project.progress.guard(files.GUARD.name)
            paths.update(self._suite.affected_files(list(self._edited)))
            whole = self._suite.whole_files(sorted(paths), self._reverts, (), cases)
            # Always both: only the run before can show that cases were deleted.
            if whole.after(0).finished and whole.before(0).finished:
                return whole, files.broken_tests(whole)
            return None

        compared = self._within_budget(compare)
        if compared is None:
            finding = lacks_evidence(Reason.TESTS_UNSEEN, remark("files.unfinished"))
            _add_to_all(reviews, files.GUARD, finding)
            return
        whole, broken = compared
        functions = {case.function for case in self._catalogue.cases_in(sorted(paths))}
        for test, error in broken.items():
            if error is None and function_of(test) not in functions:
                continue  # the whole function is gone, which `_absent` reports
            review = reviews.get(test) or Review(test)
            if review.decision is not Decision.REFUSED:
                reviews[test] = _with(review, files.GUARD, files.broken(test, error))
        if not broken:
            count = len(whole.after(0).statuses)
            finding = passes(remark("files.as-before", count=count))
            _add_to_all(reviews, files.GUARD, finding)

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
                yield Review(test, obstacle=refusal)
            elif test not in remaining and path_of(test) in self._after:
                finding = fails(Reason.ASSERTION_LOST, remark("assertions.test-gone"))
                yield _with(Review(test), as_committed.ASSERTIONS, finding)


def _not_skipped(change: Change) -> Findings:
    """The other guards would take a skipped run for a failed one."""
    for case, run in change.committed.items():
        if run.status == "skipped":
            detail = remark("assertions.skipped", why=run.error)
            request = change.as_committed()
            yield case, change.refusal(Reason.ASSERTION_LOST, detail, case, request)


_NOT_SKIPPED = replace(as_committed.ASSERTIONS, check=_not_skipped)


def _add_to_all(reviews: dict[str, Review], guard: Guard, finding: Finding) -> None:
    for test, review in reviews.items():
        if review.decision is Decision.CONFIRMED:
            reviews[test] = _with(review, guard, finding)


def _with(review: Review, guard: Guard, finding: Finding) -> Review:
    result = GuardResult(guard.name, guard.part, review.test, finding)
    return replace(review, proof=with_results(review.proof, guard, [result]))


def _sizes(scan: Scan) -> Counter[str]:
    """By test, how many knobs its parametrize lists hold."""
    listed = [knob for knob in scan.knobs if knob.form == "parametrize"]
    return Counter(test for knob in listed for test in knob.tests)


def _sites(knobs: Sequence[Knob]) -> list[Site]:
    return [site for knob in knobs for site in knob.sites]


def _without_digits(
    sources: Mapping[str, bytes], sites: Sequence[Site]
) -> dict[str, bytes]:
    """The sources with the numbers at these sites left out."""
    deletions = defaultdict(set)
    for site in sites:
        deletions[site.path].add(Edit(site.path, site.offset, site.text.encode(), b""))
    return {path: apply(source, deletions[path]) for path, source in sources.items()}
