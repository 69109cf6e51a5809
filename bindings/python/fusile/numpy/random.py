"""`numpy.random`. NumPy's own generators draw, so a seed gives the numbers that it gives there.

A traced function would keep those as constants. That is right if the function seeds the generator
itself. Otherwise each run needs new numbers, so they are drawn on the device, from a key that the
function changes as it would any array that it captures.
"""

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

_NOT_DRAWS = {"get_state", "set_state", "bit_generator"}


def _key_for(host: Any) -> fu.Array:
    """It follows from the state, which it leaves as it is."""
    bits = host.bit_generator if isinstance(host, numpy.random.Generator) else host._bit_generator
    twin = type(bits)(0)
    twin.state = bits.state
    return asarray(fu.random.key(int(twin.random_raw()) >> 1))


class _Source:
    def __init__(self, host: Any, *, is_seeded: bool) -> None:
        self._host, self._is_seeded = host, is_seeded
        # Without a seed, a generator that a traced function makes has to differ between its runs.
        self._key = _key_for(host) if is_seeded or not _core.is_in_transform() else _global._key

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._host, name)
        if name in _NOT_DRAWS:
            return found
        return lambda *args, **kwargs: self._draw(name, args, kwargs)

    def __dir__(self) -> list[str]:
        return dir(self._host)

    def __repr__(self) -> str:
        return repr(self._host)

    def _can_draw_on_host(self, *arguments: Any) -> bool:
        if not _core.is_in_transform():
            return True
        is_constant = self._is_seeded and _core.is_new(self._key)
        return is_constant and not any(map(is_traced, leaves_of(arguments)))

    def _draw(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        out = kwargs.pop("out", None)
        if out is not None and name != "permuted":
            kwargs["size"] = out.shape
        if self._can_draw_on_host(*args, *kwargs.values()):
            return into(out, _uploaded(getattr(self._host, name)(*on_host(args), **on_host(kwargs))))
        if name not in ON_DEVICE:
            refuse(f"random.{name} under a transform; draw outside it, and pass the array")
        following, key = fu.unstack(fu.random.split(self._key))
        _core.assign(self._key, following)
        return into(out, _core.copy(ON_DEVICE[name](key, *args, **kwargs)))

    def shuffle(self, x: Any, axis: int = 0) -> None:
        if not isinstance(x, fu.Array):
            self._host.shuffle(x, *[axis] if axis else [])
        else:
            x[...] = fu.take(x, self.permutation(x.shape[axis]).to_device(x.device), axis=axis)


def _uploaded(drawn: Any) -> Any:
    """One number stays Python's, and a choice among strings NumPy's."""
    is_numeric = isinstance(drawn, numpy.ndarray) and drawn.dtype.kind in "biufc"
    return asarray(drawn) if is_numeric else drawn


class Generator(_Source):
    """It has the methods of NumPy's."""

    def __init__(self, bit_generator: Any, *, is_seeded: bool = True) -> None:
        super().__init__(numpy.random.Generator(bit_generator), is_seeded=is_seeded)

    def spawn(self, n_children: int) -> list["Generator"]:
        is_seeded = self._is_seeded and self._can_draw_on_host()
        children = self._host.bit_generator.spawn(n_children)
        return [Generator(bits, is_seeded=is_seeded) for bits in children]


class RandomState(_Source):
    """It has the methods of NumPy's."""

    def __init__(self, seed: Any = None) -> None:
        super().__init__(numpy.random.RandomState(on_host(seed)), is_seeded=seed is not None)

    def seed(self, seed: Any = None) -> None:
        self._host.seed(on_host(seed))
        _Source.__init__(self, self._host, is_seeded=seed is not None)


def default_rng(seed: Any = None) -> Generator:
    if isinstance(seed, Generator):
        return seed
    bits = numpy.random.default_rng(on_host(seed)).bit_generator
    return Generator(bits, is_seeded=seed is not None)


if _core.is_in_transform():
    raise ImportError("import fusile.numpy before a function is traced, and not inside it")

# As in NumPy, the module's functions are the methods of one generator. Its state is NumPy's.
_global = RandomState()
_global._host = numpy.random.mtrand._rand


def __getattr__(name: str) -> Callable[..., Any]:
    own = {"sample": "random_sample", "ranf": "random_sample"}.get(name, name)
    if own.startswith("_") or not hasattr(_global._host, own):
        missing_name("random")(name)
    method: Callable[..., Any] = getattr(_global, own)
    return method
