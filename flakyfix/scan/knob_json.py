"""Knobs as JSON for the cache, with sites of any kind."""

import importlib
from typing import Any

from flakyfix import edits
from flakyfix.core.knobs import Knob
from flakyfix.core.sites import Site

_SITE_FIELDS = ("sites", "repeats")


def to_json(knob: Knob) -> dict[str, Any]:
    data = dict(vars(knob))
    for name in _SITE_FIELDS:
        data[name] = [_site_to_json(site) for site in data[name]]
    return data


def from_json(data: dict[str, Any]) -> Knob:
    fields = _frozen_fields(data)
    for name in _SITE_FIELDS:
        fields[name] = tuple(_site_from_json(*row) for row in data[name])
    return Knob(**fields)


def _site_to_json(site: Site) -> tuple[str, str, dict[str, Any]]:
    module = type(site).__module__.removeprefix(f"{edits.__name__}.")
    return module, type(site).__name__, vars(site)


def _site_from_json(module: str, class_name: str, fields: dict[str, Any]) -> Site:
    # Whatever the cache file says, nothing but a Site of that package is made.
    home = importlib.import_module(f"{edits.__name__}.{module}")
    site_type: type[Site] = getattr(home, class_name)
    if not issubclass(site_type, Site):
        raise TypeError(f"{module}.{class_name} is not a Site")
    return site_type(**_frozen_fields(fields))


def _frozen_fields(data: dict[str, Any]) -> dict[str, Any]:
    return {name: _frozen(value) for name, value in data.items()}


def _frozen(value: Any) -> Any:
    """JSON gives lists where the records had tuples."""
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
