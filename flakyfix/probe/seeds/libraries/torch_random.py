"""PyTorch's generators."""

from __future__ import annotations

from functools import partial
from typing import Any

from ...patching import intercept, stand_in
from ..variation import Variation
from ..watching import GeneratorKind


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


def patch(variation: Variation, torch: Any) -> None:
    # These are torch's own, which are replaced below.
    seed_all, own_manual_seed = torch.manual_seed, torch.Generator.manual_seed
    own_set_state = torch.Generator.set_state

    def read_state(generator: Any) -> bytes:
        # A test may run under a mode, as for fake tensors, that would refuse this one.
        with torch._C._DisableTorchDispatch():
            return bytes(generator.get_state().tolist())

    def write_state(generator: Any, state: bytes) -> None:
        tensor = torch.tensor(list(state), dtype=torch.uint8, device="cpu")
        own_set_state(generator, tensor)

    kind = GeneratorKind(read_state, write_state, own_manual_seed)

    def is_default_of_device(generator: Any) -> bool:
        """When a device starts, torch gives these the seeds that we chose before."""
        return any(generator is each for each in torch.cuda.default_generators)

    def seed_global(original: Any, /, seed: Any) -> Any:
        generator = torch.default_generator
        return variation.seed_generator(int(seed), original, kind, generator)

    def seed_devices(original: Any, /, seed: Any) -> Any:
        # Tests do this whether or not there is a device, so it is no sign of a draw.
        return variation.seed_unwatched(int(seed), original, is_draw=False)

    def manual_seed(original: Any, generator: Any, /, seed: Any) -> Any:
        apply = partial(original, generator)
        if seed is None or is_default_of_device(generator):
            return apply(seed)
        return variation.seed_generator(seed, apply, kind, generator)

    def seed_from_entropy(original: Any, generator: Any) -> Any:
        if is_default_of_device(generator):
            return original(generator)

        def apply(seed: int | None) -> Any:
            if seed is None:
                return original(generator)
            return own_manual_seed(generator, seed).initial_seed()

        return variation.seed_generator(None, apply, kind, generator)

    def set_state(original: Any, generator: Any, /, new_state: Any) -> Any:
        apply = partial(original, generator, new_state)
        if is_default_of_device(generator):
            return apply()
        return variation.set_state(generator, kind, apply)

    def make_generator(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A new generator starts from a fixed seed, which is varied like any other."""
        generator = original(*args, **kwargs)
        return generator.manual_seed(generator.initial_seed())

    # The function seeds the devices' generators too, when they come to be made.
    by_function = kind._replace(reseed=lambda generator, seed: seed_all(seed))
    variation.add_global("torch", torch.default_generator, by_function)
    intercept(torch.random, "manual_seed", seed_global)
    torch.manual_seed = torch.random.manual_seed
    for name in ("manual_seed", "manual_seed_all"):
        intercept(torch.cuda, name, seed_devices)
    intercept(torch.Generator, "manual_seed", manual_seed)
    intercept(torch.Generator, "seed", seed_from_entropy)
    intercept(torch.Generator, "set_state", set_state)
    torch.Generator = stand_in(torch.Generator, "torch", make_generator)
