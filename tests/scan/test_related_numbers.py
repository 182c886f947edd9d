"""Marked numbers, split points and nested lists, each beside a twin that differs."""

import textwrap

import pytest
from scanning import scan

from flakyfix.core import ranges
from flakyfix.core.edits import apply
from flakyfix.core.knobs import edits_for
from flakyfix.tune.repeats import with_all_repeats
from flakyfix.tune.units import still_free


def module(body, head=""):
    return f"{head}\ndef test_it(shots):\n{textwrap.indent(body, '    ')}\n".encode()


def usable(root, source):
    result = scan(root, {"test_a.py": source})
    return with_all_repeats(still_free([*result.knobs, *result.candidates], {}))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("time.sleep(0.8)  # flakyfix: tune 0.01..5", "time.sleep(0.08)"),
        ("time.sleep(2)  # flakyfix: tune 0.05..2", "time.sleep(0.2)"),
        ("time.sleep(20)  # flakyfix: tune 1..20", "time.sleep(2)"),
        ("join(timeout=3.0)  # flakyfix: tune 0.1..9", "join(timeout=0.3)"),
        ("split(share=0.5)  # flakyfix: tune 0.01..0.5", "split(share=0.05)"),
        ("fit(steps=5.0)  # flakyfix: tune 1..5", "fit(steps=1.0)"),
    ],
)
def test_a_marked_number_is_cut_like_a_count(tmp_path, before, after):
    [knob] = usable(tmp_path, module(before))
    assert ranges.is_free_count(knob)
    tenth = ranges.nearest_round(knob, knob.value / 10, curing=False)
    assert after.encode() in apply(module(before), edits_for({knob: tenth}))
    assert 0 < ranges.scaled(knob, tenth, 0.67) <= tenth


def test_a_sleep_without_a_mark_stays(tmp_path):
    assert usable(tmp_path, module("time.sleep(0.8)")) == []


def test_a_marked_rate_stays_a_rate(tmp_path):
    [knob] = usable(tmp_path, module("fit(lr=0.5)  # flakyfix: tune 0.01..0.5"))
    assert knob.kind == "rate"


def test_a_kept_assertion_does_not_pin_a_marked_number(tmp_path):
    body = (
        "run(steps=900)  # flakyfix: tune 10..900\n"
        "assert len(other) == 900  # flakyfix: keep"
    )
    [knob] = usable(tmp_path, module(body))
    assert (knob.echoes, len(knob.sites)) == ((), 1)


@pytest.mark.parametrize(
    "body",
    [
        "X = make(n_samples={0})\nfit(X[:{1}]).score(X[{1}:])",
        "X = rng.normal(size=({0}, 3))\nn_train = {1}\nf(X[:n_train], X[n_train:])",
    ],
)
def test_a_split_point_follows_its_size(tmp_path, body):
    source = module(body.format(10000, 9000))
    knobs = size, point = sorted(usable(tmp_path, source), key=lambda k: -k.value)
    values = ranges.with_count({}, size, 1000, knobs)
    assert apply(source, edits_for(values)) == module(body.format(1000, 900))
    assert ranges.nearest_round(point, 900, curing=False) == 900
    assert ranges.consistent(values, knobs)
    assert not ranges.consistent({size: 1000, point: 1000}, knobs)


@pytest.mark.parametrize(
    "body",
    [
        "X = make(n_samples=10000)\nfit(X[:9000])",
        "fit(X[:9000], max_iter=10000).score(X[9000:])",
        "X = make(n_samples=5000)\nfit(Z[:9000]).score(Z[9000:])",
    ],
)
def test_a_slice_that_splits_no_size_is_free(tmp_path, body):
    assert [knob.below for knob in usable(tmp_path, module(body))] == [(), ()]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[None, 640, [640, 640]]", "[None, 80, [80, 80]]"),
        ("[None, (640, 640)]", "[None, (80, 80)]"),
        ("[640, [640, 50]]", "[80, [80, 50]]"),
    ],
)
def test_equal_values_of_a_nested_list_are_one_number(tmp_path, before, after):
    def source(rows):
        return module("run(shots)", f"@pytest.mark.parametrize('shots', {rows})")

    knob, *_ = usable(tmp_path, source(before))
    assert apply(source(before), edits_for({knob: 80})) == source(after)


def test_an_equal_value_of_another_column_is_not(tmp_path):
    head = "@pytest.mark.parametrize('shots, seeds', [(640, [640, 640])])"
    [knob] = usable(tmp_path, module("run(shots)", head))
    assert [site.offset for site in knob.sites] == [head.index("640")]
