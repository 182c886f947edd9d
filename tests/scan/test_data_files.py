"""Numbers in the JSON, TOML and YAML files that tests read."""

import pytest
from scanning import scan

from flakyfix.core.edits import apply
from flakyfix.core.knobs import edits_for
from flakyfix.edits.numbers_only import differ_in_numbers_only

SETTINGS = {
    "json": '{"note": "é, epochs: 40, x",\r\n "fit": {"epochs":«40», "seed": 40},\r\n'
    ' "expected": {"epochs": 40}, "rows": «900», "tol": 40, "lr": 0.1}',
    "toml": "at = 07:32:40\nsteps = «4_000»  # steps = 40\n[expected]\nsteps = 40\n"
    "[data]\nshape = {width = «64»}\ndraws = 500  # flakyfix: keep\n",
    "yaml": "base: &b\n  max_epochs: «40»\n  n_seeds: 40\ncopy: *b\nnet: !make\n"
    "  text: |\n    epochs: 40\n  odd: «7»  # flakyfix: tune 2..7\nlabel: '40'\n",
}


def reader(name, test="test_it"):
    return f"def {test}():\n    train(HERE / '{name}')\n"


def found(root, files, **options):
    result = scan(root, files, **options)
    return [*result.knobs, *result.candidates]


@pytest.mark.parametrize("suffix", SETTINGS)
def test_only_the_digits_of_counts_and_sizes_change(tmp_path, suffix):
    path, marked = f"tests/small.{suffix}", SETTINGS[suffix]
    before = marked.replace("«", "").replace("»", "").encode()
    files = {path: before, "tests/test_a.py": reader(f"small.{suffix}")}
    knobs = found(tmp_path, files, cache=tmp_path / "cache")
    assert found(tmp_path, files, cache=tmp_path / "cache") == knobs
    assert {knob.tests for knob in knobs} == {("tests/test_a.py::test_it",)}
    after = apply(before, edits_for(dict.fromkeys(knobs, 3)))
    kept = [part.rpartition("»")[2] for part in marked.split("«")]
    assert after.decode() == "3".join(kept)
    assert differ_in_numbers_only(before, after, path)
    assert not differ_in_numbers_only(before, after.replace(b"3", b"true"), path)


@pytest.mark.parametrize(
    ("path", "named", "is_knob"),
    [
        ("conf/tests/small.json", "conf/tests/small.json", True),
        ("tests/conf/small.json", "conf/{name}.json", True),
        ("tests/conf/small.json", "--config conf/small.json --fast", True),
        ("tests/conf/small.json", "other/small.json", False),
        ("tests/conf/small.json", "large.json", False),
        ("conf/small.json", "conf/small.json", False),  # the product's own
        ("tests/expected/small.json", "small.json", False),
        ("tests/.cache/small.json", "small.json", False),
    ],
)
def test_which_files_count(tmp_path, path, named, is_knob):
    files = {path: '{"epochs": 40}', "tests/test_a.py": reader(named)}
    assert bool(found(tmp_path, files)) is is_knob


def test_a_broken_file_has_no_knobs(tmp_path):
    files = {"tests/a.json": '{"epochs": 40,', "tests/test_a.py": reader("a.json")}
    assert found(tmp_path, files) == []


def test_every_reader_is_reached(tmp_path):
    files = {
        "tests/small.yml": "epochs: 40\n",
        "tests/test_a.py": reader("small.yml"),
        "tests/test_b.py": reader("small.yml") + reader("other.txt", "test_not"),
        "tests/test_c.py": reader("includes_it.yml"),
        "tests/test_d.py": reader("other.txt"),
    }
    [knob] = found(tmp_path, files, paths=["tests/test_a.py"])
    assert knob.tests == ("tests/test_a.py::test_it", "tests/test_b.py::test_it")
    code = [path for path in files if path.endswith(".py")]
    assert scan(tmp_path, files).affected_files([knob]) == code[:3]
