"""Fills the templates of the pages, with every value escaped."""

from flakyfix.report import marks
from flakyfix.report.escaping import printable


def filled(name: str, /, **values: object) -> str:
    """The whole page. It can always be encoded as UTF-8."""
    import jinja2  # only a page needs it

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("flakyfix.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.get_template(name)
    return printable(template.render(opening=marks.PAGE_OPENING, **values))
