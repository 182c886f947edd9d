"""Writes a new number in the style of the old one."""

import re
from decimal import Decimal

Number = int | float


_DECIMAL = r"(?:\d[\d_]*\.?[\d_]*|\.\d[\d_]*)(?:[eE][-+]?\d+)?"
_CAST = re.compile(r"((int|float)\s*\(\s*)([^()]+?)(\s*\))")
_POWER = re.compile(r"(\d+)(\s*\*\*\s*)\d+")
_PRODUCT = re.compile(r"([\d_]+)(\s*\*\s*)([\d_]+|\d+\s*\*\*\s*\d+)")
_SCIENTIFIC = re.compile(r"([\d_]*)(\.?)([\d_]*)([eE])([-+]?)(\d+)")


def spell(old: str, old_value: Number, value: Number) -> str:
    """`value`, written like `old`. It is one token, or has the old outermost operator."""
    if value == old_value:
        return old
    if isinstance(old_value, float):
        return _float_like(old, float(value))
    if value != int(value):
        raise ValueError(f"{old} is an int and cannot become {value}")
    return _int_like(old, int(value))


def _int_like(old: str, value: int) -> str:
    if cast := _CAST.fullmatch(old):
        is_float = re.search(r"[.eE]", cast[3]) and float(value) == value
        return (
            cast[1]
            + (
                _float_like(cast[3], float(value))
                if is_float
                else _int_like(cast[3], value)
            )
            + cast[4]
        )
    if power := _power_like(old, value):
        return power
    if product := _PRODUCT.fullmatch(old):
        _, times, unit = product.groups()
        if scale := _POWER.fullmatch(unit):
            base = int(scale[1])
            exponent = max(
                (n for n in range(64) if base > 1 and value % base**n == 0), default=0
            )
            if exponent > 1:
                return f"{value // base**exponent}{times}{base}{scale[2]}{exponent}"
        elif value > int(unit) > 1 and value % int(unit) == 0:
            return f"{value // int(unit)}{times}{unit}"
    return f"{value:_}" if "_" in old else str(value)


def _power_like(old: str, value: int) -> str | None:
    if power := _POWER.fullmatch(old):
        for exponent in range(2, 64):
            if int(power[1]) ** exponent == value:
                return f"{power[1]}{power[2]}{exponent}"
    return None


def _float_like(old: str, value: float) -> str:
    cast = _CAST.fullmatch(old)
    if cast and cast[2] == "float" and re.fullmatch(_DECIMAL, cast[3]):
        whole = value.is_integer() and not re.search(r"[.eE]", cast[3])
        return (
            cast[1]
            + (_int_like(cast[3], int(value)) if whole else _float_like(cast[3], value))
            + cast[4]
        )
    exact = Decimal(repr(value))
    if (
        scientific := _SCIENTIFIC.fullmatch(old)
    ) and exact.adjusted():  # nobody writes 1e0
        _, point, decimals, e, sign, digits = scientific.groups()
        figures = "".join(map(str, exact.as_tuple().digits)).strip("0") or "0"
        fraction = figures[1:] or ("0" if decimals else "")
        exponent = exact.adjusted()
        width = len(digits) if digits.startswith("0") else 1
        sign = "-" if exponent < 0 else sign.strip("-")
        return f"{figures[0]}{'.' if fraction else point}{fraction}{e}{sign}{abs(exponent):0{width}}"
    if not 1e-9 <= value < 1e16:
        return repr(value)
    whole_part, _, fraction = f"{exact:f}".partition(".")
    if whole_part == "0" and old.startswith("."):
        return f".{fraction}"
    if fraction == "0" and old.endswith("."):
        fraction = ""
    return f"{_int_like('_' if '_' in old else '', int(whole_part))}.{fraction}"
