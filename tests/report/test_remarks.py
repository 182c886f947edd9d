"""Every remark has its sentence, and every reason its row in the manual."""

import ast
import re

from projects import REPOSITORY
from simulated_tests import STEPS

from flakyfix.core.reasons import Reason
from flakyfix.core.remarks import remark
from flakyfix.report.reasons import explanation
from flakyfix.report.remarks import sentences, words

# Their keys are made from the values of a type.
COMPUTED = ("cost.", "hidden.", "bug-problem.", "fault.")


def nodes_of_source():
    for file in (REPOSITORY / "flakyfix").rglob("*.py"):
        source = file.read_text(encoding="utf-8")
        if "remark(" in source:
            yield from ast.walk(ast.parse(source))


def calls_of_remark(nodes):
    for node in nodes:
        match node:
            case ast.Call(ast.Name("remark"), [ast.Constant(key)], keywords):
                yield key, {keyword.arg for keyword in keywords}


def test_remarks_and_sentences_match():
    fields = {
        f"{section}.{name}": set(re.findall(r"{(\w+)", sentence))
        for section, table in sentences().items()
        for name, sentence in table.items()
    }
    nodes = list(nodes_of_source())
    unused = fields.keys() - {n.value for n in nodes if isinstance(n, ast.Constant)}
    assert [key for key in unused if not key.startswith(COMPUTED)] == []
    for key, given in calls_of_remark(nodes):
        if None in given:  # some of its facts are unpacked
            assert given - {None} <= fields[key], key
        else:
            assert given == fields[key], key


def test_a_users_text_is_not_taken_for_a_format():
    facts = {"setting": {STEPS: 50}, "failures": 1, "runs": 1, "error": "{runs} {0.x}"}
    said = words(remark("headroom.failed", **facts))
    assert said == "It is too near a cliff, as steps=50 fails 1 of 1 run:\n{runs} {0.x}"


def test_every_reason_is_in_the_manual():
    manual = (REPOSITORY / "docs/results.md").read_text(encoding="utf-8")
    for reason in Reason:
        verdict, sentence, remedy = explanation(reason)
        assert f"| `{reason}` | {verdict} | {sentence} | {remedy} |" in manual
