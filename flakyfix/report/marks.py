"""How the files that flakyfix writes begin, so that it can tell them from a user's."""

PATCH_FIRST_LINE = (
    "flakyfix wrote this patch. Apply it from the repository root with `git apply`."
)
DRAFT_FIRST_LINE = "flakyfix wrote this DRAFT. It is NOT CONFIRMED."

DURATIONS_KEY = "flakyfix wrote these times, in format 1"

PAGE_OPENING = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="generator" content="flakyfix">
"""
# The pages of 0.1.0 name no generator, so all of their head up to the title counts.
_FIRST_RELEASE_PAGE_OPENING = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; \
img-src data:; style-src 'unsafe-inline'">
<title>flakyfix """

_OPENINGS = (
    f"# {PATCH_FIRST_LINE}\n".encode(),
    f"# {DRAFT_FIRST_LINE}\n".encode(),
    f'{{\n "{DURATIONS_KEY}"'.encode(),
    PAGE_OPENING.encode(),
    _FIRST_RELEASE_PAGE_OPENING.encode(),
)
OPENING_BYTES = max(len(opening) for opening in _OPENINGS)


def is_our_opening(start: bytes) -> bool:
    """Whether the first `OPENING_BYTES` of a file are those of one of ours."""
    return start.startswith(_OPENINGS)


def is_draft(patch: bytes) -> bool:
    """Whether a patch file is a draft of ours."""
    return patch.startswith(f"# {DRAFT_FIRST_LINE}".encode())
