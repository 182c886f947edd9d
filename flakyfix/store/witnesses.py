"""The runs that refusals rest on, kept under short names for `flakyfix replay`."""

from dataclasses import dataclass
from functools import cache

from pydantic import ConfigDict, TypeAdapter

from flakyfix.core.errors import UserError
from flakyfix.core.requests import Witness
from flakyfix.store.database import Store
from flakyfix.store.identity import digest

_NAME_DIGITS = 8  # few enough to type, and a store holds some hundred at most


@dataclass(frozen=True)
class Kept:
    witness: Witness
    source: str  # the key of the source that its edits were made for
    claim: str  # what the report said of it


@cache
def _adapter() -> TypeAdapter[tuple[Kept]]:
    config = ConfigDict(
        ser_json_bytes="base64", val_json_bytes="base64", ser_json_inf_nan="constants"
    )
    return TypeAdapter(tuple[Kept], config=config)


def keep(store: Store, kept: Kept) -> str:
    """Returns its name."""
    text = _adapter().dump_json((kept,)).decode()
    name = digest(text)[:_NAME_DIGITS]
    store.remember(f"witness {name}", text)
    return name


def find(store: Store, name: str) -> Kept:
    text = store.recall(f"witness {name}")
    if text is None:
        raise UserError(
            "no-such-witness",
            f"There is no witness named {name!r} in this checkout.",
            "Repeat the `tune` command here. It prints the names.",
        )
    return _adapter().validate_json(text)[0]
