"""Loads the templates of the pages, with every value escaped."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jinja2 import Template


def template(name: str, **filters: Callable[..., Any]) -> "Template":
    import jinja2  # only a page needs it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("flakyfix.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(filters)
    return environment.get_template(name)
