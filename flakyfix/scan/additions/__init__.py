"""Knobs that the source lacks, and that a first run has shown a place for.

    defaults.py  a keyword that overrides a library's default
    rows.py      slices of data that the test takes whole

A default stays if the test speaks of defaults, reads the parameter back or relies on
its value, since the default is then what it tests. Data stays whole if a slice would no
longer match the rest: a helper reads it too, or the test slices or counts it itself.
"""

from dataclasses import replace

from flakyfix.config.settings import Settings
from flakyfix.core.knobs import Knob
from flakyfix.core.profiles import Observation, Profile
from flakyfix.scan import Scan
from flakyfix.scan.additions.defaults import default_knobs
from flakyfix.scan.additions.reached import ReachedCode
from flakyfix.scan.additions.rows import rows_knob
from flakyfix.scan.names import Names


def added_knobs(
    scan: Scan, settings: Settings, test: str, observation: Observation
) -> tuple[Knob, ...]:
    """The likeliest first. Any of them can be edited together."""
    reach = scan.analysis().reach
    function = reach.origin_of(test)
    if function is None:
        return ()
    code = ReachedCode(function, reach, scan.files)
    names = Names(settings)
    if settings.goal == "stable":  # a quick call can be the one that fails
        observation = replace(observation, profile=Profile())
    defaults = default_knobs(code, observation, names)
    rows = None if names.meaning("rows").never else rows_knob(code, observation)
    if rows is None:
        return tuple(defaults)
    counts = [knob for knob in defaults if not knob.is_size]
    sizes = [knob for knob in defaults if knob.is_size]
    return (*counts, rows, *sizes)
