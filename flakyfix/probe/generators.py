"""Routes the seeding calls of random, numpy, torch, JAX and TensorFlow through the seeder."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any, Callable

if TYPE_CHECKING:
    from .seeds import Seeder

_SEED_KEYWORDS = ("seed", "a", "entropy")
_OUTSIDE_SOURCES = (
    ("os", "urandom"),
    ("os", "system"),
    ("random", "_urandom"),
    ("subprocess", "Popen.__init__"),
    ("multiprocessing.process", "BaseProcess.start"),
)


def patch_all(
    seeder: Seeder, when_imported: Callable[[str, Callable[[Any], None]], None]
) -> None:
    patches = {
        "random": _random,
        "numpy.random": _numpy,
        "torch": _torch,
        "jax.random": _jax,
        "tensorflow": _tf,
    }
    for name, patch in patches.items():
        when_imported(name, functools.partial(patch, seeder))
    for name, path in _OUTSIDE_SOURCES:
        when_imported(name, functools.partial(_note_calls, seeder, path))


def _note_calls(seeder: Seeder, path: str, module: Any) -> None:
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, module)
    original = getattr(owner, name)

    @functools.wraps(original)
    def noted(*args: Any, **kwargs: Any) -> Any:
        seeder.note_outside_source()
        return original(*args, **kwargs)

    setattr(owner, name, noted)


def _function(
    seeder: Seeder, original: Any, state: Callable[[Any], object] | None, name: str = ""
) -> Any:
    @functools.wraps(original, updated=())
    def varied(*args: Any, **kwargs: Any) -> Any:
        if kwargs.get("key") is not None:  # Philox takes a key or a seed, not both
            return original(*args, **kwargs)
        keyword = next((word for word in _SEED_KEYWORDS if word in kwargs), None)
        value = args[0] if args else kwargs.pop(keyword) if keyword else None
        return seeder.seeded(
            value, lambda seed: original(seed, *args[1:], **kwargs), state, name
        )

    return varied


def _method(seeder: Seeder, original: Any, state: Callable[[Any], object]) -> Any:
    @functools.wraps(original)
    def varied(self: Any, *args: Any, **kwargs: Any) -> Any:
        return _function(
            seeder, functools.partial(original, self), lambda _: state(self)
        )(*args, **kwargs)

    return varied


def _stand_in(
    original: Any, module: str, members: dict[str, Any], make: Any = None
) -> Any:
    """A subclass of a C type, which cannot be patched, that counts the original's instances as its own."""
    base: Any = type(original)

    class Meta(base):  # type: ignore[misc]
        def __call__(cls, *args: Any, **kwargs: Any) -> Any:
            return (
                make(*args, **kwargs)
                if make and cls is stand_in
                else super().__call__(*args, **kwargs)
            )

        def __instancecheck__(cls, instance: object) -> Any:
            return (
                isinstance(instance, original)
                if cls is stand_in
                else super().__instancecheck__(instance)
            )

        def __subclasscheck__(cls, other: type) -> Any:
            return type.__subclasscheck__(original if cls is stand_in else cls, other)

    stand_in = Meta(
        original.__name__,
        (original,),
        {"__module__": module, "__doc__": original.__doc__, **members},
    )
    return stand_in


def _random(seeder: Seeder, random: Any) -> None:
    seeder.add_global("random", random.seed, random.getstate)
    random.seed = _function(seeder, random.seed, lambda _: random.getstate(), "random")
    random.Random.seed = _method(seeder, random.Random.seed, random.Random.getstate)


def _numpy(seeder: Seeder, random: Any) -> None:
    def legacy_state(generator: Any = random) -> object:
        return generator.get_state(legacy=False)

    seeder.add_global("numpy", random.seed, legacy_state)
    random.seed = _function(seeder, random.seed, lambda _: legacy_state(), "numpy")
    random.default_rng = _function(
        seeder, random.default_rng, lambda made: made.bit_generator.state
    )
    methods = {
        name: _method(seeder, getattr(random.RandomState, name), legacy_state)
        for name in ("__init__", "seed")
    }
    random.RandomState = random.mtrand.RandomState = _stand_in(
        random.RandomState, random.__name__, methods
    )
    for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64", "SeedSequence"):
        if original := getattr(random, name, None):
            state = None if name == "SeedSequence" else lambda made: made.state
            setattr(
                random,
                name,
                _stand_in(
                    original, random.__name__, {}, _function(seeder, original, state)
                ),
            )


def _torch(seeder: Seeder, torch: Any) -> None:
    def state(generator: Any = torch.default_generator) -> object:
        return generator.get_state().tolist()

    seeder.add_global("torch", torch.manual_seed, state)
    torch.manual_seed = torch.random.manual_seed = _function(
        seeder, torch.manual_seed, lambda _: state(), "torch"
    )
    # We cannot see draws on a device, so seeding one counts as drawing.
    for name in ("manual_seed", "manual_seed_all"):
        if torch.version.cuda:
            setattr(
                torch.cuda,
                name,
                _function(seeder, getattr(torch.cuda, name), None, "cuda"),
            )
    methods = {"manual_seed": _method(seeder, torch.Generator.manual_seed, state)}
    torch.Generator = _stand_in(torch.Generator, "torch", methods)


def torch_uses_device(torch: Any) -> bool:
    mps = getattr(torch.backends, "mps", None)
    return bool(torch.cuda.is_initialized() or (mps and mps.is_available()))


def _jax(seeder: Seeder, random: Any) -> None:
    for name in ("PRNGKey", "key"):
        if hasattr(random, name):
            setattr(random, name, _function(seeder, getattr(random, name), None))


def _tf(seeder: Seeder, tensorflow: Any) -> None:
    # An operation's own `seed=` is combined with the global seed, so that varies it too.
    seeder.add_global("tensorflow", tensorflow.random.set_seed, lambda: None)
    varied = _function(seeder, tensorflow.random.set_seed, None, "tensorflow")
    tensorflow.random.set_seed = tensorflow.compat.v1.set_random_seed = varied
    generator = tensorflow.random.Generator
    generator.from_seed = staticmethod(_function(seeder, generator.from_seed, None))
