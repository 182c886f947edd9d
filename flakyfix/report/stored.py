"""Reading a report back from its JSON."""

import json

from pydantic import TypeAdapter

from flakyfix.core.results import Report


def load(content: str | bytes) -> Report:
    """Raises ValueError for anything that is not a report.

    pydantic's own JSON parser refuses a lone surrogate, which is what Python makes
    of a file name that is not UTF-8. The standard library's reads it.
    """
    return TypeAdapter(Report).validate_python(json.loads(content))
