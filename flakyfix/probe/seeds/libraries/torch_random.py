"""PyTorch's generators."""

from __future__ import annotations

from functools import partial
from typing import Any

from ..patching import replace_function, replace_method, split_seed, stand_in
from ..variation import Variation
from ..watching import GeneratorKind


def patch(variation: Variation, torch: Any) -> None:
    _Patcher(variation, torch).patch()


def uses_device(torch: Any) -> bool:
    """Whether tensors may be on a device, whose generators we do not watch."""
    for name in ("cuda", "xpu"):
        backend: Any = getattr(torch, name, None)
        if hasattr(backend, "is_initialized") and backend.is_initialized():
            return True
    # Apple's backend does not tell whether it has been used. Asking whether it is
    # available would start Metal, which does not survive a fork.
    mps = getattr(torch.backends, "mps", None)
    return bool(mps and mps.is_built())


class _Patcher:
    """Holds torch's own functions and methods, which are replaced."""

    def __init__(self, variation: Variation, torch: Any) -> None:
        self._variation = variation
        self._torch = torch
        self._own_manual_seed = torch.Generator.manual_seed
        self._own_set_state = torch.Generator.set_state
        self._kind = GeneratorKind(
            self._read_state, self._write_state, self._own_manual_seed
        )

    def patch(self) -> None:
        torch = self._torch
        # The function seeds the devices' generators too, when they come to be made.
        seed_all = torch.manual_seed
        global_kind = GeneratorKind(
            self._read_state,
            self._write_state,
            reseed=lambda generator, seed: seed_all(seed),
        )
        self._variation.add_global("torch", torch.default_generator, global_kind)
        replace_function(torch.random, "manual_seed", self._seed_global)
        torch.manual_seed = torch.random.manual_seed
        for name in ("manual_seed", "manual_seed_all"):
            replace_function(torch.cuda, name, self._seed_devices)
        replace_method(torch.Generator, "manual_seed", self._seed_generator)
        replace_method(torch.Generator, "seed", self._seed_from_entropy)
        replace_method(torch.Generator, "set_state", self._set_state)
        torch.Generator = stand_in(torch.Generator, "torch", self._make_generator)

    def _read_state(self, generator: Any) -> bytes:
        # A test may run under a mode, as for fake tensors, that would refuse this one.
        with self._torch._C._DisableTorchDispatch():
            return bytes(generator.get_state().tolist())

    def _write_state(self, generator: Any, state: bytes) -> None:
        torch = self._torch
        tensor = torch.tensor(list(state), dtype=torch.uint8, device="cpu")
        self._own_set_state(generator, tensor)

    def _seed_global(
        self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        seed, apply = split_seed(original, args, kwargs)
        generator = self._torch.default_generator
        return self._variation.seed_generator(int(seed), apply, self._kind, generator)

    def _seed_devices(
        self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        # Tests do this whether or not there is a device, so it is no sign of a draw.
        seed, apply = split_seed(original, args, kwargs)
        return self._variation.seed_unwatched(int(seed), apply, is_draw=False)

    def _seed_generator(
        self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        generator = args[0]
        seed, apply = split_seed(partial(original, generator), args[1:], kwargs)
        if seed is None or self._is_default_of_device(generator):
            return original(*args, **kwargs)
        return self._variation.seed_generator(seed, apply, self._kind, generator)

    def _seed_from_entropy(
        self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        generator = args[0]
        if self._is_default_of_device(generator):
            return original(generator)

        def apply(seed: int | None) -> Any:
            if seed is None:
                return original(generator)
            return self._own_manual_seed(generator, seed).initial_seed()

        return self._variation.seed_generator(None, apply, self._kind, generator)

    def _set_state(
        self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        apply = partial(original, *args, **kwargs)
        if self._is_default_of_device(args[0]):
            return apply()
        return self._variation.set_state(args[0], self._kind, apply)

    def _make_generator(
        self, original: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """A new generator starts from a fixed seed, which is varied like any other."""
        generator = original(*args, **kwargs)
        return generator.manual_seed(generator.initial_seed())

    def _is_default_of_device(self, generator: Any) -> bool:
        """torch passes seeds on to these when the device starts, chosen already."""
        return any(generator is each for each in self._torch.cuda.default_generators)
