"""numpy's two interfaces: `RandomState`, and `Generator` with its bit generators."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..patching import replace_function, replace_method, split_seed, stand_in
from ..variation import Apply, Variation
from ..watching import GeneratorKind

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def _bit_generator_state(generator: Any) -> tuple[Any, int]:
    # `spawn` hands out numbers without moving the state.
    return generator.state, getattr(generator._seed_seq, "n_children_spawned", 0)


_BIT_GENERATOR = GeneratorKind(
    get_state=_bit_generator_state,
    set_state=lambda generator, state: setattr(generator, "state", state[0]),
    reseed=lambda generator, seed: generator.__init__(seed),
)


def patch(variation: Variation, random: Any) -> None:
    _Patcher(variation, random).patch()


class _Patcher:
    """Holds numpy's own classes, whose names are given to stand-ins."""

    def __init__(self, variation: Variation, random: Any) -> None:
        self._variation = variation
        self._random = random
        self._global = random.mtrand._rand
        self._generators = (random.BitGenerator, random.Generator, random.RandomState)
        self._sequence = random.bit_generator.ISeedSequence
        self._legacy = GeneratorKind(
            get_state=partial(random.RandomState.get_state, legacy=False),
            set_state=random.RandomState.set_state,
            reseed=random.RandomState.seed,
        )

    def patch(self) -> None:
        random, module = self._random, self._random.__name__
        # Unlike the method, the function can seed any bit generator that is put there.
        seed_global = random.seed
        global_kind = GeneratorKind(
            self._legacy.get_state,
            self._legacy.set_state,
            reseed=lambda generator, seed: seed_global(seed),
        )
        self._variation.add_global("numpy", self._global, global_kind)
        replace_function(random, "seed", self._seed_global)
        replace_function(random, "set_state", self._set_global_state)
        replace_function(random, "default_rng", self._default_rng)
        replace_method(random.RandomState, "seed", self._seed_legacy)
        replace_method(random.RandomState, "set_state", self._set_legacy_state)
        random.RandomState = stand_in(
            random.RandomState, module, init=self._seed_legacy
        )
        for name in ("seed", "set_state", "RandomState"):
            setattr(random.mtrand, name, getattr(random, name))
        random.SeedSequence = stand_in(random.SeedSequence, module, self._make_sequence)
        for name in _BIT_GENERATORS:
            if hasattr(random, name):
                original = getattr(random, name)
                setattr(random, name, stand_in(original, module, self._bit_generator))

    def _seed_global(
        self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        seed, apply = split_seed(original, args, kwargs)
        return self._variation.seed_generator(seed, apply, self._legacy, self._global)

    def _seed_legacy(
        self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        generator = args[0]
        seed, apply = split_seed(partial(original, generator), args[1:], kwargs)
        if isinstance(seed, self._generators):
            return apply(seed)
        return self._variation.seed_generator(seed, apply, self._legacy, generator)

    def _set_global_state(
        self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        apply = partial(original, *args, **kwargs)
        return self._variation.set_state(self._global, self._legacy, apply)

    def _set_legacy_state(
        self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        apply = partial(original, *args, **kwargs)
        return self._variation.set_state(args[0], self._legacy, apply)

    def _default_rng(
        self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        seed, apply = split_seed(original, args, kwargs)
        if isinstance(seed, self._generators):
            return apply(seed)
        return self._make(seed, apply)

    def _bit_generator(
        self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        # Philox(seed, counter, key) takes a key in place of a seed.
        given = {**dict(zip(("seed", "counter", "key"), args)), **kwargs}
        if given.get("key") is not None:
            return self._make(*split_seed(original, (), given, "key"))
        return self._make(*split_seed(original, args, kwargs))

    def _make(self, seed: Any, apply: Apply) -> Any:
        """Make a bit generator, or a `Generator` around one."""
        variation = self._variation
        # The project's sequences were varied when they were made.
        is_sequence = isinstance(seed, self._sequence)
        if is_sequence and not variation.is_installed_code(variation.files.origin()):
            variation.findings.drawn |= self._is_varied_sequence(seed)
            return apply(seed)
        return variation.seed_generator(
            seed,
            apply,
            _BIT_GENERATOR,
            generator_in=lambda made: getattr(made, "bit_generator", made),
        )

    def _is_varied_sequence(self, sequence: Any) -> bool:
        """For a package's sequence, which is not known to be used until now."""
        entropy = getattr(sequence, "entropy", None)
        return self._variation.shift.has_varied(entropy)

    def _make_sequence(
        self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        seed, apply = split_seed(original, args, kwargs, "entropy")
        variation = self._variation
        if not variation.is_installed_code(variation.files.origin()):
            return variation.seed_unwatched(seed, apply)
        kind = GeneratorKind(
            get_state=lambda sequence: sequence.state,
            set_state=lambda sequence, state: sequence.__init__(**state),
            reseed=lambda sequence, seed: sequence.__init__(
                variation.shift.apply(seed)
            ),
        )
        return variation.seed_generator(seed, apply, kind)
