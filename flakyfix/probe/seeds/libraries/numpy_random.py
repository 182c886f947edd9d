"""numpy's two interfaces: `RandomState`, and `Generator` with its bit generators."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...patching import intercept, stand_in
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
    # These are numpy's own, whose names are given to stand-ins below.
    generator_types = (random.BitGenerator, random.Generator, random.RandomState)
    own_seed, global_generator = random.seed, random.mtrand._rand
    legacy = GeneratorKind(
        get_state=partial(random.RandomState.get_state, legacy=False),
        set_state=random.RandomState.set_state,
        reseed=random.RandomState.seed,
    )
    sequences = GeneratorKind(
        get_state=lambda sequence: sequence.state,
        set_state=lambda sequence, state: sequence.__init__(**state),
        reseed=lambda sequence, seed: sequence.__init__(variation.shift.apply(seed)),
    )

    def seed_global(original: Any, /, seed: Any = None) -> Any:
        return variation.seed_generator(seed, original, legacy, global_generator)

    def seed_legacy(original: Any, generator: Any, /, seed: Any = None) -> Any:
        apply = partial(original, generator)
        if isinstance(seed, generator_types):
            return apply(seed)
        return variation.seed_generator(seed, apply, legacy, generator)

    def set_global_state(original: Any, /, state: Any) -> Any:
        return variation.set_state(global_generator, legacy, partial(original, state))

    def set_legacy_state(original: Any, generator: Any, /, state: Any) -> Any:
        apply = partial(original, generator, state)
        return variation.set_state(generator, legacy, apply)

    def default_rng(original: Any, /, seed: Any = None) -> Any:
        if isinstance(seed, generator_types):
            return original(seed)
        return make(seed, original)

    def bit_generator(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Philox(seed, counter, key) takes a key in place of a seed.
        given = {**dict(zip(("seed", "counter", "key"), args)), **kwargs}
        name = "seed" if given.get("key") is None else "key"
        return make(given.get(name), lambda seed: original(**{**given, name: seed}))

    def make(seed: Any, apply: Apply) -> Any:
        """Make a bit generator, or a `Generator` around one."""
        is_sequence = isinstance(seed, random.bit_generator.ISeedSequence)
        if is_sequence and not variation.is_installed_code():
            # It was varied when it was made. A package's counts as used only now.
            entropy = getattr(seed, "entropy", None)
            variation.findings.drawn |= variation.shift.has_varied(entropy)
            return apply(seed)
        return variation.seed_generator(
            seed,
            apply,
            _BIT_GENERATOR,
            generator_in=lambda made: getattr(made, "bit_generator", made),
        )

    def sequence(original: Any, /, entropy: Any = None, **options: Any) -> Any:
        apply = partial(original, **options)
        if variation.is_installed_code():
            return variation.seed_generator(entropy, apply, sequences)
        return variation.seed_unwatched(entropy, apply)

    # Unlike the method, the function can seed any bit generator that is put there.
    by_function = legacy._replace(reseed=lambda generator, seed: own_seed(seed))
    variation.add_global("numpy", global_generator, by_function)
    intercept(random, "seed", seed_global)
    intercept(random, "set_state", set_global_state)
    intercept(random, "default_rng", default_rng)
    intercept(random.RandomState, "seed", seed_legacy)
    intercept(random.RandomState, "set_state", set_legacy_state)
    module = random.__name__
    random.RandomState = stand_in(random.RandomState, module, init=seed_legacy)
    for name in ("seed", "set_state", "RandomState"):
        setattr(random.mtrand, name, getattr(random, name))
    random.SeedSequence = stand_in(random.SeedSequence, module, sequence)
    for name in _BIT_GENERATORS:
        if hasattr(random, name):
            setattr(
                random, name, stand_in(getattr(random, name), module, bit_generator)
            )
