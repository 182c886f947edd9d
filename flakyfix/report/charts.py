"""The page's plots, as SVG.

They hold only numbers and our own labels. Users' text stays in the HTML around them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from flakyfix.core.results import Assertion, Candidate
from flakyfix.report import margins
from flakyfix.report.axes import GREY, Floats, drawable, fit_scale, new_axes, to_svg

_BLUE = "#1f6feb"
_RED = "#cf222e"
_GREEN = "#1a7f37"

# More dots only make the row solid, and the page large.
_DOTS_IN_A_ROW = 400
# From this many on, the dots overlap unless they are smaller.
_CROWDED_DOTS = 40
# Dots are scattered this far from the middle of their row, whose height is 1.
_JITTER = 0.28
_AXIS_INCHES = 0.75
_ROW_INCHES = 0.45
_SEARCH_INCHES = 2.7
# In per cent, with room for a whole mark at 0 and at 100.
_FAILURE_RANGE = (-8, 108)


class _Row(NamedTuple):
    """The runs before or after a change, restated against a single bound."""

    values: Floats
    bound: float


def spread(assertion: Assertion) -> bytes:
    """Each run as a dot, before and after, against the bound.

    Empty if no run had a finite value.
    """
    measured = margins.of(assertion).items()
    drawn = {when: runs for when, each in measured if (runs := margins.points(each))}
    if not drawn:
        return b""
    label, rows = _against_one_bound([drawable(runs).T for runs in drawn.values()])
    names = list(drawn) if assertion.after else ["runs"]
    colours = [GREY, _BLUE][-len(rows) :]
    everything = np.concatenate([np.append(row.values, row.bound) for row in rows])

    with new_axes(_AXIS_INCHES + _ROW_INCHES * len(rows)) as axes:
        fit_scale(axes, "x", everything)
        for height, row in enumerate(rows):
            _draw_runs(axes, assertion, row, height, colours[height])
        _shade_failing_side(axes, assertion, rows)
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.set_xlabel(f"{label}; the red side fails")
        axes.set_yticks(range(len(rows)), names)
        axes.tick_params(axis="y", length=0)
        return to_svg(axes)


def candidates(tried: Sequence[Candidate]) -> bytes:
    """Each setting by its time and margin, or by its failures if no margin was read."""
    shown = [candidate for candidate in tried if candidate.margin is not None]
    with new_axes(_SEARCH_INCHES) as axes:
        if shown:
            _draw_settings(axes, shown, [each.margin or 0 for each in shown])
            axes.axhline(100, color=_RED, lw=1, label="bound")
            axes.set_ylabel("allowance used, %")
        else:
            rates = [each.failures / max(each.runs, 1) for each in tried]
            _draw_settings(axes, tried, rates)
            axes.set_ylim(*_FAILURE_RANGE)
            axes.set_ylabel("runs failed, %")
        axes.set_xlabel("seconds a run")
        axes.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=4,
            frameon=False,
            handletextpad=0.3,
            borderaxespad=0,
        )
        return to_svg(axes)


def _against_one_bound(pairs: list[Floats]) -> tuple[str, list[_Row]]:
    """The axis label and the rows, from each row's values and bounds.

    Where the bound differs from run to run, each value is relative to its own.
    """
    if all(np.ptp(bounds) == 0 for _, bounds in pairs):
        rows = [_Row(values, float(bounds[0])) for values, bounds in pairs]
        return "value in each run", rows
    if all((bounds > 0).all() for _, bounds in pairs):
        rows = [_Row(drawable(values / bounds), 1.0) for values, bounds in pairs]
        return "value ÷ its bound in each run", rows
    rows = [_Row(drawable(values - bounds), 0.0) for values, bounds in pairs]
    return "value minus its bound in each run", rows


def _draw_runs(
    axes: Axes, assertion: Assertion, row: _Row, height: int, colour: str
) -> None:
    values = _thinned(row.values)
    heights = height + np.random.default_rng(0).uniform(-_JITTER, _JITTER, len(values))
    failing = values > row.bound if assertion.side == "upper" else values < row.bound
    size = 3.5 if len(values) > _CROWDED_DOTS else 5.0
    passing = ~failing
    axes.plot(
        values[passing], heights[passing], "o", color=colour, ms=size, mew=0, alpha=0.6
    )
    axes.plot(values[failing], heights[failing], "x", color=_RED, ms=4.5)
    ends = [height - 0.5, height + 0.5]
    axes.plot([row.bound] * 2, ends, color=_RED, lw=1.5, solid_capstyle="butt")


def _shade_failing_side(axes: Axes, assertion: Assertion, rows: list[_Row]) -> None:
    left, right = axes.get_xlim()
    edge = {"upper": right, "lower": left}[assertion.side]
    for height, row in enumerate(rows):
        ends = [height - 0.5, height + 0.5]
        axes.fill_betweenx(ends, row.bound, edge, color=_RED, alpha=0.08, lw=0)
    axes.set_xlim(left, right)  # the shading would widen the axis


def _draw_settings(axes: Axes, shown: Sequence[Candidate], shares: list[float]) -> None:
    seconds = drawable([candidate.seconds for candidate in shown])
    percents = 100 * drawable(shares)
    fit_scale(axes, "x", seconds)
    fit_scale(axes, "y", np.append(percents, 100))

    failed = np.array([candidate.failures > 0 for candidate in shown])
    chosen = np.array([candidate.chosen for candidate in shown])
    kinds = (
        (~failed & ~chosen, "passed", "o", _BLUE, 4.5),
        (failed & ~chosen, "failed", "x", _RED, 5),
        (chosen, "chosen", "*", _GREEN, 14),
    )
    for mask, label, marker, colour, size in kinds:
        if mask.any():
            points = seconds[mask], percents[mask]
            axes.plot(*points, marker, color=colour, ms=size, label=label, alpha=0.85)


def _thinned(values: Floats) -> Floats:
    """Evenly spaced in rank, so that both extremes stay."""
    if len(values) <= _DOTS_IN_A_ROW:
        return values
    ranks = np.linspace(0, len(values) - 1, _DOTS_IN_A_ROW).round().astype(int)
    return np.asarray(np.sort(values)[ranks], dtype=np.float64)
