"""A `Report` as terminal text, a patch header, Markdown or one HTML page."""
