import pytest

from flakyfix.core.check_forms import has_fixed_relative_bound


@pytest.mark.parametrize(
    ("text", "is_relative"),
    [
        ("abs(found - exact) < 1e-06 * abs(exact)", True),
        ("np.abs(a - b).max() <= 1e-09 + np.abs(b).max() * 0.01", True),
        ("exact / 100 > abs(found - exact) (called from line 7)", True),
        ("abs(found - exact) < rtol * abs(exact)", False),  # a knob may move `rtol`
        ("abs(found - exact) < 3 * standard_error", False),
        ("abs(found - exact) < 0.1", False),
        ("abs(found - exact) > 0.1 * exact", False),
        ("abs(found - exact) < 0.1 * abs(ex", False),
    ],
)
def test_a_fixed_relative_bound_is_known_by_its_form(text, is_relative):
    assert has_fixed_relative_bound(text) == is_relative
