"""What the bot's two inputs, the event and the artifact, share in being validated."""

from typing import Annotated

import pydantic

# SHA-1 or SHA-256. Nothing else may reach git's command line.
CommitId = Annotated[str, pydantic.Field(pattern=r"^(?:[0-9a-f]{40}|[0-9a-f]{64})$")]
# GitHub's API takes a 32-bit number.
PullNumber = Annotated[int, pydantic.Field(gt=0, lt=2**31)]

# An error may quote a whole file.
_PROBLEM_CHARACTERS = 300


def problem(error: Exception) -> str:
    """The first thing that is wrong with a document, in one short phrase."""
    phrase = str(error)
    if isinstance(error, pydantic.ValidationError):
        first = error.errors()[0]
        place = "/".join(str(step) for step in first["loc"])
        phrase = f"{first['msg']} at /{place}"
    return phrase[:_PROBLEM_CHARACTERS]
