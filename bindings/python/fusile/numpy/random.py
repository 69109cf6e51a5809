"""`numpy.random`. NumPy's own generators draw, so a seed gives the numbers that it gives there.

A traced function would keep those as constants. That is right if the function seeds the generator
itself. Otherwise each run needs new numbers, so they are drawn on the device, from a key that the
function changes as it would any array that it captures.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy
from numpy.random import MT19937, PCG64, PCG64DXSM, SFC64, BitGenerator, Philox, SeedSequence

import fusile as fu

from .. import _core
from ._array import asarray, into, is_traced, leaves_of, missing_name, on_host, refuse
from ._draws import ON_DEVICE

__all__ = [
    "MT19937", "PCG64", "PCG64DXSM", "SFC64", "BitGenerator", "Generator", "Philox", "RandomState",
    "SeedSequence", "default_rng",
]  # fmt: skip

_NOT_DRAWS = {"bit_generator", "get_state", "seed", "set_state", "shuffle", "spawn"}


def _bits_of(host: Any) -> Any:
    return host.bit_generator if isinstance(host, numpy.random.Generator) else host._bit_generator


class _Keys:
    """One for each device that has drawn. They start from the host's state, and do not move it."""

    def __init__(self, host: Any) -> None:
        self._keys: dict[fu.Device, fu.Array] = {}
        self.restart(host)

    def restart(self, host: Any) -> None:
        self._seed = int(copy.deepcopy(_bits_of(host)).random_raw()) >> 1
        for device, key in self._keys.items():  # in place, since functions have captured them
            _core.assign(key, fu.random.key(self._seed, device=device))

    def next(self) -> fu.Array:
        device = fu.default_device()
        if device not in self._keys:
            self._keys[device] = asarray(fu.random.key(self._seed))
            _core.backdate(self._keys[device])  # it must outlast the function that is being traced
        following, key = fu.unstack(fu.random.split(self._keys[device]))
        _core.assign(self._keys[device], following)
        return key


def _uploaded(drawn: Any) -> Any:
    """One number stays Python's, and a choice among strings NumPy's."""
    is_numeric = isinstance(drawn, numpy.ndarray) and drawn.dtype.kind in "biufc"
    return asarray(drawn) if is_numeric else drawn


class _Source:
    """A subclass derives from NumPy's class too, so that SciPy and scikit-learn take it."""

    def __init_subclass__(cls) -> None:
        def method(name: str) -> Callable[..., Any]:
            return lambda self, *args, **kwargs: self._draw(name, args, kwargs)

        for name in set(dir(cls)) - _NOT_DRAWS:
            if not name.startswith("_") and name not in vars(cls):
                setattr(cls, name, method(name))

    def _start(self, host: Any, *, is_seeded: bool) -> None:
        self._host = host
        # Without a seed, a generator that a traced function makes has to differ between its runs.
        has_own_keys = is_seeded or not _core.is_in_transform()
        self._keys: _Keys = _Keys(host) if has_own_keys else _global_keys
        self._note_seeding(is_seeded=is_seeded)

    def _note_seeding(self, *, is_seeded: bool) -> None:
        """An array can tell whether the function that is being traced has made it."""
        self._made_when_seeded = fu.zeros(()) if is_seeded and _core.is_in_transform() else None

    def _can_draw_on_host(self, *arguments: Any) -> bool:
        if not _core.is_in_transform():
            return True
        is_constant = self._made_when_seeded is not None and _core.is_new(self._made_when_seeded)
        return is_constant and not any(map(is_traced, leaves_of(arguments)))

    def _draw(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        out = kwargs.pop("out", None)
        if out is not None and name != "permuted":
            kwargs["size"] = out.shape
        if self._can_draw_on_host(*args, *kwargs.values()):
            drawn = getattr(self._host, name)(*on_host(args), **on_host(kwargs))
            return into(out, _uploaded(drawn))
        if name not in ON_DEVICE:
            refuse(f"random.{name} under a transform; draw outside it, and pass the array")
        return into(out, _core.copy(ON_DEVICE[name](self._keys.next(), *args, **kwargs)))

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if isinstance(x, fu.Array):
            order = self._draw("permutation", (x.shape[axis],), {})
            x[...] = fu.take(x, order.to_device(x.device), axis=axis)
        elif self._can_draw_on_host():
            self._host.shuffle(x, *[axis] if axis else [])
        else:
            refuse(f"shuffling a {type(x).__name__} under a transform; make it an array")


class Generator(_Source, numpy.random.Generator):
    def __init__(self, bit_generator: Any, *, is_seeded: bool = True) -> None:
        super().__init__(bit_generator)
        self._start(numpy.random.Generator(bit_generator), is_seeded=is_seeded)

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.bit_generator,)

    def spawn(self, n_children: int) -> list[Any]:
        children = self.bit_generator.spawn(n_children)
        return [Generator(bits, is_seeded=self._can_draw_on_host()) for bits in children]


class RandomState(_Source, numpy.random.RandomState):
    def __init__(self, seed: Any = None) -> None:
        self._wrap(numpy.random.RandomState(on_host(seed)), is_seeded=seed is not None)

    def _wrap(self, host: Any, *, is_seeded: bool) -> None:
        super().__init__(_bits_of(host))
        self._start(host, is_seeded=is_seeded)

    def __reduce__(self) -> tuple[Any, ...]:
        return RandomState, (0,), self.get_state()

    def get_state(self, legacy: Any = True) -> Any:
        return self._host.get_state(legacy)

    def set_state(self, state: Any) -> None:
        self._host.set_state(state)
        self._restart(is_seeded=True)

    __setstate__ = set_state

    def seed(self, seed: Any = None) -> None:
        self._host.seed(on_host(seed))
        self._restart(is_seeded=seed is not None)

    def _restart(self, *, is_seeded: bool) -> None:
        self._note_seeding(is_seeded=is_seeded)
        if not _core.is_in_transform():
            self._keys.restart(self._host)


def default_rng(seed: Any = None) -> Generator:
    if isinstance(seed, Generator):
        return seed
    bits = numpy.random.default_rng(on_host(seed)).bit_generator
    return Generator(bits, is_seeded=seed is not None)


# As in NumPy, the module's functions are the methods of one generator. Its state is NumPy's.
_global_keys = _Keys(numpy.random.RandomState())
_global = RandomState()
_global._wrap(numpy.random.mtrand._rand, is_seeded=False)


def __getattr__(name: str) -> Any:
    own = {"sample": "random_sample", "ranf": "random_sample"}.get(name, name)
    if own.startswith("_") or not hasattr(_global, own):
        missing_name("random")(name)
    return getattr(_global, own)
