"""Which other tests keep a default in use, once a change has added its keyword.

One call sees to it that some test is left (proof/guards/defaults.py). It cannot know
what other calls do to that test, so its export names the tests for `merge`.
"""

import ast
from collections.abc import Iterator
from itertools import islice

from flakyfix.core.knobs import Knob
from flakyfix.core.records import Proof
from flakyfix.core.syntax import Function, parsed
from flakyfix.lab.lab import Lab
from flakyfix.lab.ports import Suite
from flakyfix.scan.default_users import default_users
from flakyfix.store.exports import Reliance

# Each may need a file to be collected, and shards seldom cut all of so many.
_MOST_USERS = 20


def reliances(proof: Proof, lab: Lab, suite: Suite) -> Iterator[Reliance]:
    for knob in proof.values:
        if knob.form == "default":
            for tests in filter(None, _groups(knob, proof, lab, suite)):
                yield Reliance(keyword=knob.name, tests=tuple(tests))


def _groups(knob: Knob, proof: Proof, lab: Lab, suite: Suite) -> Iterator[list[str]]:
    """One test of each group has to go on without the keyword."""
    executed = {path for test in proof.tests for path, *_ in test.baseline.look.arcs}
    trees = filter(None, (parsed(path, suite.read) for path in executed))
    functions = [n for tree in trees for n in ast.walk(tree) if isinstance(n, Function)]
    if any(knob.name in _optional_parameters(each.args) for each in functions):
        users = islice(suite.default_users(knob, ()), _MOST_USERS)
        yield [family[0].function for family in users]

    # A line that fills the default in is kept only by a test that was seen to run it,
    # so no other test can stand in for one that this call has run.
    ran = {case.function: case.path for case in lab.first_runs.copy()}
    names = {each.name for each in functions}
    callers = set(default_users(knob, names, set(ran.values()), suite.read))
    for function in sorted(ran.keys() - set(knob.tests)):
        if (ran[function], function.rpartition("::")[2]) in callers:
            yield [function]


def _optional_parameters(signature: ast.arguments) -> set[str]:
    required = max(0, len(signature.args) - len(signature.defaults))
    return {each.arg for each in (*signature.args[required:], *signature.kwonlyargs)}
