"""The page's plots, as SVG. They hold only numbers and our own labels; users' text stays in the HTML around them."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import NDArray

from flakyfix.core.results import Assertion, Candidate, Spread
from flakyfix.report import wording

Floats = NDArray[np.float64]

_GREY, _BLUE, _RED, _GREEN = "#7b8794", "#1f6feb", "#cf222e", "#1a7f37"
_WIDTH = 4.6  # inches; the labels are still legible when a phone shrinks this
_DOTS_IN_A_ROW = 400
_LARGEST, _SMALLEST = (
    1e60,
    1e-60,
)  # beyond these, matplotlib's axis arithmetic overflows
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "flakyfix",  # the same report gives the same page
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.unicode_minus": False,
}


def spread(assertion: Assertion) -> bytes:
    """Each run as a dot, before and after, against the bound."""
    rows = dict(wording.spreads(assertion))
    label, points = _against_one_bound(list(rows.values()))
    with _axes(0.75 + 0.45 * len(rows)) as axes:
        _scale(
            axes,
            "x",
            np.concatenate([np.append(values, bound) for values, bound in points]),
        )
        for row, (when, (values, bound)) in enumerate(zip(rows, points, strict=True)):
            values = _thinned(values)
            heights = row + np.random.default_rng(0).uniform(-0.28, 0.28, len(values))
            beyond = values > bound if assertion.side == "upper" else values < bound
            colour = _GREY if when == "before" and len(rows) > 1 else _BLUE
            axes.plot(
                values[~beyond],
                heights[~beyond],
                "o",
                color=colour,
                ms=3.5 if len(values) > 40 else 5,
                mew=0,
                alpha=0.6,
            )
            axes.plot(values[beyond], heights[beyond], "x", color=_RED, ms=4.5)
            axes.plot(
                [bound, bound],
                [row - 0.5, row + 0.5],
                color=_RED,
                lw=1.5,
                solid_capstyle="butt",
            )
        left, right = axes.get_xlim()
        for row, (_, bound) in enumerate(points):
            edge = right if assertion.side == "upper" else left
            axes.fill_betweenx(
                [row - 0.5, row + 0.5], bound, edge, color=_RED, alpha=0.08, lw=0
            )
        axes.set(
            xlim=(left, right),
            ylim=(len(rows) - 0.5, -0.5),
            xlabel=f"{label}; the red side fails",
        )
        axes.set_yticks(range(len(rows)), list(rows) if assertion.after else ["runs"])
        axes.tick_params(axis="y", length=0)
        return _svg(axes)


def candidates(tried: Sequence[Candidate]) -> bytes:
    """Each setting by its time and its margin, or by its failures where no margin was read."""
    with_margin = [candidate for candidate in tried if candidate.margin is not None]
    shown = with_margin or list(tried)
    seconds = _drawable([candidate.seconds for candidate in shown])
    shares = _drawable(
        [
            100 * (c.failures / max(c.runs, 1) if c.margin is None else c.margin)
            for c in shown
        ]
    )
    failed = np.array([candidate.failures > 0 for candidate in shown])
    chosen = np.array([candidate.chosen for candidate in shown])
    with _axes(2.7) as axes:
        _scale(axes, "x", seconds)
        _scale(axes, "y", np.append(shares, 100))
        for mask, label, marker, colour, size in (
            (~failed & ~chosen, "passed", "o", _BLUE, 4.5),
            (failed & ~chosen, "failed", "x", _RED, 5),
            (chosen, "chosen", "*", _GREEN, 14),
        ):
            if mask.any():
                axes.plot(
                    seconds[mask],
                    shares[mask],
                    marker,
                    color=colour,
                    ms=size,
                    label=label,
                    alpha=0.85,
                )
        if with_margin:
            axes.axhline(100, color=_RED, lw=1, label="bound")
        else:
            axes.set_ylim(-8, 108)
        axes.set(
            xlabel="seconds a run",
            ylabel="allowance used, %" if with_margin else "runs failed, %",
        )
        axes.legend(
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=4,
            frameon=False,
            handletextpad=0.3,
            borderaxespad=0,
        )
        return _svg(axes)


def _against_one_bound(rows: list[Spread]) -> tuple[str, list[tuple[Floats, float]]]:
    """Where the bound differs from run to run, restate each value relative to its own."""
    pairs = [
        _drawable(list(zip(row.values, row.bounds, strict=False))).T for row in rows
    ]
    if all(np.ptp(bounds) == 0 for _, bounds in pairs):
        return "value in each run", [
            (values, float(bounds[0])) for values, bounds in pairs
        ]
    if all((bounds > 0).all() for _, bounds in pairs):
        return "value ÷ its bound in each run", [
            (_drawable(values / bounds), 1.0) for values, bounds in pairs
        ]
    return "value minus its bound in each run", [
        (_drawable(values - bounds), 0.0) for values, bounds in pairs
    ]


def _drawable(values: Any) -> Floats:
    clipped: Floats = np.clip(np.asarray(values, dtype=float), -_LARGEST, _LARGEST)
    clipped[np.abs(clipped) < _SMALLEST] = 0
    return clipped


def _thinned(values: Floats) -> Floats:
    """Evenly spaced in rank, so that both extremes stay."""
    if len(values) <= _DOTS_IN_A_ROW:
        return values
    ranks = np.linspace(0, len(values) - 1, _DOTS_IN_A_ROW).round().astype(int)
    return np.asarray(np.sort(values)[ranks], dtype=np.float64)


def _scale(axes: Axes, name: str, values: Floats) -> None:
    """Logarithmic where a linear axis would squeeze a quarter of the values into one spot."""
    axis, set_scale = (
        (axes.xaxis, axes.set_xscale) if name == "x" else (axes.yaxis, axes.set_yscale)
    )
    sizes = np.abs(values[values != 0])
    if not sizes.size or sizes.max() < 15 * np.quantile(sizes, 0.25):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        return
    if (values > 0).all():
        set_scale("log")
        axis.set_major_locator(
            LogLocator(
                subs=(1,) if sizes.max() > 300 * sizes.min() else (1, 3), numticks=7
            )
        )
    else:
        linear = 10 ** np.floor(np.log10(max(sizes.min(), sizes.max() * 1e-18)))
        set_scale(
            "symlog",
            linthresh=linear,
            linscale=max(1, np.log10(sizes.max() / linear) / 4),
        )
        locator: Any = axis.get_major_locator()
        locator.set_params(numticks=6)
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


@contextmanager
def _axes(height: float) -> Iterator[Axes]:
    # "default" first, since a user's matplotlibrc may ask for LaTeX or a dark background.
    with matplotlib.style.context(["default", _STYLE]):
        yield Figure(figsize=(_WIDTH, height), layout="constrained").add_subplot()


def _svg(axes: Axes) -> bytes:
    figure, picture = axes.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return picture.getvalue()
