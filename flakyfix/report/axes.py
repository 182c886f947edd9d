"""Setting up matplotlib's axes so that any numbers give a legible plot."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

GREY = "#7b8794"

# The labels are still legible when a phone shrinks this.
_WIDTH_INCHES = 4.6
# More labels than this run into each other at that width.
_MOST_TICKS = 6
# Beyond these, matplotlib's axis arithmetic overflows.
_LARGEST = 1e60
_SMALLEST = 1e-60
# With a largest value this many times the lower quartile, a linear axis squeezes a
# quarter of the values into one spot.
_LOGARITHMIC_RATIO = 15
# Under two and a half decades, the powers of ten alone give too few labels.
_POWERS_ONLY_RATIO = 300
# A value this far under the largest is a rounding error, and is drawn as zero is.
_NEGLIGIBLE_RATIO = 1e-18
# The linear stretch around zero gets this share of the width of the decades.
_LINEAR_SHARE = 0.25

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "flakyfix",  # the same report gives the same page
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.unicode_minus": False,
}


@contextmanager
def new_axes(height_inches: float) -> Iterator[Axes]:
    """Axes in the page's style. Draw and save them inside the block."""
    # "default" first, since a user's matplotlibrc may ask for LaTeX or a dark theme.
    with matplotlib.style.context(["default", _STYLE]):
        figure = Figure(figsize=(_WIDTH_INCHES, height_inches), layout="constrained")
        yield figure.add_subplot()


def to_svg(axes: Axes) -> bytes:
    """The picture, with no date in it."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    picture = io.BytesIO()
    figure.savefig(picture, format="svg", metadata={"Date": None, "Creator": None})
    return picture.getvalue()


def drawable(values: ArrayLike) -> Floats:
    """The values, within the range that an axis can hold."""
    clipped: Floats = np.clip(np.asarray(values, dtype=float), -_LARGEST, _LARGEST)
    clipped[np.abs(clipped) < _SMALLEST] = 0
    return clipped


def fit_scale(axes: Axes, name: Literal["x", "y"], values: Floats) -> None:
    """Make one axis linear, or logarithmic if its values span decades."""
    axis = {"x": axes.xaxis, "y": axes.yaxis}[name]
    set_scale = {"x": axes.set_xscale, "y": axes.set_yscale}[name]
    sizes = np.abs(values[values != 0])
    if not sizes.size or sizes.max() < _LOGARITHMIC_RATIO * np.quantile(sizes, 0.25):
        axis.set_major_locator(MaxNLocator(_MOST_TICKS, steps=[1, 2, 5, 10]))
        return

    if (values > 0).all():
        set_scale("log")
        multiples = [1.0]
        if sizes.max() <= _POWERS_ONLY_RATIO * sizes.min():
            multiples.append(3.0)
        axis.set_major_locator(LogLocator(subs=multiples, numticks=_MOST_TICKS + 1))
    else:
        # Zero and negative values need a linear stretch around zero.
        smallest = max(sizes.min(), sizes.max() * _NEGLIGIBLE_RATIO)
        threshold = 10 ** np.floor(np.log10(smallest))
        decades = np.log10(sizes.max() / threshold)
        width = max(1, decades * _LINEAR_SHARE)
        set_scale("symlog", linthresh=threshold, linscale=width)
        locator: Any = axis.get_major_locator()
        locator.set_params(numticks=_MOST_TICKS)
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())
