"""The generated projects about size are what they claim to be."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from grammar.generate import LIBRARY
from grammar.sizes import SIZED, draw


def passes(sized, library):
    functions = {}
    exec(library, functions)
    functions["time"] = SimpleNamespace(sleep=lambda seconds: None)
    module = {"numerics": SimpleNamespace(**functions)}
    exec(sized.files()["test_model.py"].replace("import numerics", ""), module)
    return pytest.CallInfo.from_call(module["test_main"], "call").excinfo is None


@pytest.mark.parametrize("number", range(7 * len(SIZED)))
def test_the_original_catches_the_bug_and_a_small_one_does_not(number):
    sized = draw(number)
    assert passes(sized, sized.files()[LIBRARY])
    assert not passes(sized, sized.broken_library())
    is_missed = passes(replace(sized, size=300), sized.broken_library())
    assert is_missed == sized.needs_its_size
