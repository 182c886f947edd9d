"""Writes a new number in the style of the old one."""

import re
from decimal import Decimal

from flakyfix.core.edits import Edit
from flakyfix.core.sites import Number, Site

# Nobody writes `10**1` or `3 * 10**0`, and no count needs more than 64 bits.
_EXPONENTS = range(2, 64)
# Outside this range, a number without an exponent has too many zeros to read.
_MIN_PLAIN = 1e-9
_MAX_PLAIN = 1e16

DECIMAL = re.compile(r"(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?")
_FLOAT_SIGN = re.compile(r"[.eE]")
_CAST = re.compile(
    r"(?P<opening>(?P<type>int|float)\s*\(\s*)(?P<inner>[^()]+?)(?P<closing>\s*\))"
)
_POWER = re.compile(r"(?P<base>\d+)(?P<operator>\s*\*\*\s*)\d+")
_PRODUCT = re.compile(r"[\d_]+(?P<operator>\s*\*\s*)(?P<unit>[\d_]+|\d+\s*\*\*\s*\d+)")
_SCIENTIFIC = re.compile(
    r"[\d_]*(?P<point>\.?)(?P<decimals>[\d_]*)"
    r"(?P<letter>[eE])(?P<sign>[-+]?)(?P<exponent>\d+)"
)


def respelled(site: Site, value: Number) -> tuple[Edit, ...]:
    """The edit of a number that stands in its file. None if it has that value."""
    if value == site.value:
        return ()
    new = spell(site.text, site.value, value)
    return (Edit(site.path, site.offset, site.text.encode(), new.encode()),)


def spell(old: str, old_value: Number, value: Number) -> str:
    """`value`, written like `old`, and of its type.

    The result is one token or has the old outermost operator, so it binds as `old` did.
    """
    if value == old_value:
        return old
    if isinstance(old_value, float):
        return _float_like(old, float(value))
    if value != int(value):
        raise ValueError(f"{old} is an int and cannot become {value}")
    return _int_like(old, int(value))


def _int_like(old: str, value: int) -> str:
    cast = _CAST.fullmatch(old)
    if cast is None:
        return (
            _as_power(old, value) or _as_product(old, value) or _as_digits(old, value)
        )
    is_exact_as_float = float(value) == value
    if _FLOAT_SIGN.search(cast["inner"]) and is_exact_as_float:  # int(5e6)
        inner = _float_like(cast["inner"], float(value))
    else:
        inner = _int_like(cast["inner"], value)
    return cast["opening"] + inner + cast["closing"]


def _as_digits(old: str, value: int) -> str:
    return f"{value:_}" if "_" in old else str(value)


def _as_power(old: str, value: int) -> str | None:
    """`10**3` after `10**4`."""
    power = _POWER.fullmatch(old)
    if power is not None:
        for exponent in _EXPONENTS:
            if int(power["base"]) ** exponent == value:
                return f"{power['base']}{power['operator']}{exponent}"
    return None


def _as_product(old: str, value: int) -> str | None:
    """`5 * 1000` after `2 * 1000`, and `5 * 10**3` after `3 * 10**4`."""
    product = _PRODUCT.fullmatch(old)
    if product is None:
        return None
    times = product["operator"]
    power = _POWER.fullmatch(product["unit"])
    if power is None:
        unit = int(product["unit"])
        if 1 < unit < value and value % unit == 0:
            return f"{value // unit}{times}{product['unit']}"
        return None
    base = int(power["base"])
    for exponent in reversed(_EXPONENTS):
        unit = base**exponent
        if unit > 1 and value % unit == 0:
            return f"{value // unit}{times}{base}{power['operator']}{exponent}"
    return None


def _float_like(old: str, value: float) -> str:
    cast = _CAST.fullmatch(old)
    if cast is None or cast["type"] != "float" or not DECIMAL.fullmatch(cast["inner"]):
        return _as_scientific(old, value) or _as_decimal(old, value)
    if value.is_integer() and not _FLOAT_SIGN.search(cast["inner"]):  # float(2)
        inner = _int_like(cast["inner"], int(value))
    else:
        inner = _float_like(cast["inner"], value)
    return cast["opening"] + inner + cast["closing"]


def _as_scientific(old: str, value: float) -> str | None:
    """`2e-2` after `1e-3`, and `2.0E-02` after `1.0E-03`."""
    style = _SCIENTIFIC.fullmatch(old)
    exact = Decimal(repr(value))
    exponent = exact.adjusted()
    if style is None or exponent == 0:  # nobody writes 1e0
        return None

    figures = "".join(map(str, exact.as_tuple().digits)).strip("0") or "0"
    if len(figures) > 1:
        mantissa = f"{figures[0]}.{figures[1:]}"
    elif style["decimals"]:
        mantissa = f"{figures}.0"
    else:
        mantissa = figures + style["point"]

    sign = style["sign"].strip("-")
    if exponent < 0:
        sign = "-"
    digits = str(abs(exponent))
    if style["exponent"].startswith("0"):
        digits = digits.zfill(len(style["exponent"]))
    return mantissa + style["letter"] + sign + digits


def _as_decimal(old: str, value: float) -> str:
    """Without an exponent. A missing zero, as in `.5` or `5.`, stays missing."""
    if not _MIN_PLAIN <= value < _MAX_PLAIN:
        return repr(value)
    whole, _, fraction = f"{Decimal(repr(value)):f}".partition(".")
    if whole == "0" and old.startswith("."):
        return f".{fraction}"
    if fraction == "0" and old.endswith("."):
        fraction = ""
    return f"{_as_digits(old, int(whole))}.{fraction}"
