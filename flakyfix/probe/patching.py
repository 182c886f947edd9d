"""Ways to put our own code in front of a library's functions, methods and classes."""

from __future__ import annotations

import functools
import gc
from typing import Any, Callable

# Takes the original function, and then the arguments of one call to it.
Handler = Callable[..., Any]


def intercept(owner: Any, name: str, handler: Handler) -> None:
    """Replace a module's function, or a method for all instances, old and new."""
    replacement = _calling(handler, getattr(owner, name))
    if not isinstance(owner, type):
        # pickle finds a function by these, as when it is sent to a pool.
        replacement.__module__, replacement.__qualname__ = owner.__name__, name
    try:
        setattr(owner, name, replacement)
    except TypeError:
        _set_on_compiled_type(owner, name, replacement)


def stand_in(
    original: type,
    module: str,
    make: Handler | None = None,
    init: Handler | None = None,
) -> type:
    """A class to put in the place of a compiled one, whose constructor is fixed.

    It counts the original's instances as its own. With `make`, a call of the class
    returns what `make` does. With `init`, its subclasses are covered too.
    """
    original_meta: Any = type(original)

    def call(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        if make is not None and cls is substitute:
            return make(original, *args, **kwargs)
        return original_meta.__call__(cls, *args, **kwargs)

    def is_subclass(cls: type, other: type) -> bool:
        if cls is substitute:
            cls = original
        return type.__subclasscheck__(cls, other)

    def is_instance(cls: type, instance: object) -> bool:
        if cls is substitute:
            return isinstance(instance, original)
        return type.__instancecheck__(cls, instance)

    meta_members = {
        "__call__": call,
        "__subclasscheck__": is_subclass,
        "__instancecheck__": is_instance,
    }
    members: dict[str, Any] = {"__module__": module, "__doc__": original.__doc__}
    if init is not None:
        members["__init__"] = _calling(init, vars(original)["__init__"])
    meta = type("StandIn", (original_meta,), meta_members)
    substitute: type = meta(original.__name__, (original,), members)
    return substitute


def _calling(handler: Handler, original: Any) -> Any:
    @functools.wraps(original, updated=())
    def replacement(*args: Any, **kwargs: Any) -> Any:
        return handler(original, *args, **kwargs)

    return replacement


def _set_on_compiled_type(owner: type, name: str, value: object) -> None:
    """Write past the read-only view of the type's attributes.

    A subclass would not do: the global generators of numpy and torch exist already,
    and compiled code holds on to them.
    """
    import ctypes  # not at the top, as most child processes never need it

    (attributes,) = gc.get_referents(vars(owner))
    attributes[name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))
