"""The operators and methods in which NumPy's arrays differ from ordinary ones."""

import numbers
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

import numpy

import fusile as fu

from .. import _core
from .._core import Array, type_code
from .._subscripts import get_item, set_item
from . import (
    _creation,
    _elementwise,
    _indexing,
    _masks,
    _products,
    _reductions,
    _selection,
    _shapes,
    _sorting,
)
from . import _ufuncs as uf
from ._array import (
    ArrayLike,
    Base,
    DTypeLike,
    asarray,
    into,
    is_number,
    ndarray,
    on_host,
    scalar,
    supported,
)
from ._protocols import array_function, array_ufunc, is_operand
from ._selection import Selection
from ._ufunc import ufunc

_Method = Callable[..., Any]
_ARITHMETIC = {
    "add": uf.add, "sub": uf.subtract, "mul": uf.multiply, "truediv": uf.divide,
    "floordiv": uf.floor_divide, "mod": uf.remainder, "pow": uf.power, "matmul": uf.matmul,
    "and": uf.bitwise_and, "or": uf.bitwise_or, "xor": uf.bitwise_xor, "lshift": uf.left_shift,
    "rshift": uf.right_shift, "divmod": uf.divmod,
}  # fmt: skip
_COMPARISONS = {
    "eq": uf.equal, "ne": uf.not_equal, "lt": uf.less, "le": uf.less_equal, "gt": uf.greater,
    "ge": uf.greater_equal,
}  # fmt: skip
_UNARY = {
    "__abs__": uf.absolute,
    "__neg__": uf.negative,
    "__pos__": uf.positive,
    "__invert__": uf.invert,
}
# `x, y, z = state` stays on the device and waits for nothing. A longer vector is copied in one go.
_MOST_UNPACKED = 8
# The methods that are the functions of the same name. Selections have the first table's too.
_OF_SELECTIONS = {
    _reductions: ["all", "any", "max", "mean", "min", "prod", "std", "sum", "var"],
    _elementwise: ["clip", "round"],
    _products: ["dot"],
}
_OF_ARRAYS = {
    _indexing: ["choose", "diagonal", "nonzero", "put", "take"],
    _products: ["trace"],
    _reductions: ["argmax", "argmin", "cumprod", "cumsum"],
    _shapes: ["ravel", "repeat"],
    _sorting: ["argpartition", "argsort", "searchsorted"],
}


def _operator(function: ufunc) -> _Method:
    ready, compute = function.ready, function.compute

    def method(self: Array, other: ArrayLike, /) -> Any:
        if (type_code(self), type_code(other)) in ready:
            return compute(self, other)
        if other is None and function in (uf.equal, uf.not_equal):
            return _creation.full_like(self, function is uf.not_equal, bool)
        return function.apply(self, other) if is_operand(other) else NotImplemented

    return method


def _reflected(function: ufunc) -> _Method:
    ready, compute = function.ready, function.compute

    def method(self: Array, other: ArrayLike, /) -> Any:
        if (type_code(other), type_code(self)) in ready:
            return compute(other, self)
        return function.apply(other, self) if is_operand(other) else NotImplemented

    return method


def _in_place(operator: _Method) -> _Method:
    def method(self: Array, other: ArrayLike, /) -> Any:
        def updated() -> Array:
            result: Array = operator(self, other if is_operand(other) else asarray(other))
            if result.shape != self.shape:
                raise fu.ShapeError(f"a result of shape {result.shape} cannot replace {self.shape}")
            if result.dtype == self.dtype:
                return result
            return asarray(into(_core.copy(self), result, casting="same_kind"))

        _core.update(self, updated)
        return self

    return method


def _unless_sequence(operator: _Method) -> _Method:
    """A list times a scalar is a longer list, which Python makes if the scalar declines."""
    return lambda self, other: (
        NotImplemented if isinstance(other, list | tuple) else operator(self, other)
    )


def _unary(function: ufunc) -> _Method:
    ready, compute = function.ready, function.compute
    return lambda self: compute(self) if (type_code(self),) in ready else function.apply(self)


class _Flags(NamedTuple):
    c_contiguous: bool
    f_contiguous: bool
    writeable: bool


class _Flat:
    """`x.flat`."""

    def __init__(self, base: Array) -> None:
        self.base = base

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Any]:
        return iter(self.base.reshape(-1))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return numpy.asarray(on_host(self.base.reshape(-1)), dtype)

    def __getitem__(self, key: object) -> Array:
        return _core.copy(self.base.reshape(-1)[key])

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        places = _creation.count_to(len(self), self.base.device)[key]
        _indexing.put(self.base, places, values)


def _elements(x: Array) -> Iterator[Any]:
    """NumPy's scalars, from one copy of the vector."""
    version, values = _core.version_of(x), on_host(x)
    for position in range(len(x)):
        # After a write, one element is read at a time. The loop may well write at each step.
        is_current = version is not None and version == _core.version_of(x)
        yield values[position] if is_current else x[position]


class _Methods(Base):
    __array_function__ = array_function
    __array_ufunc__ = array_ufunc

    def __getitem__(self, key: Any, /) -> Any:
        if _core.is_basic_key(key):
            return get_item(self, key)
        if not _core.is_in_transform():
            return _masks.read(self, key) if _masks.is_mask_of(self, key) else get_item(self, key)
        return _selection.read(self, key) if _selection.selects(key) else get_item(self, key)

    def __setitem__(self, key: Any, value: ArrayLike, /) -> None:
        if _core.is_in_transform() and _selection.selects(key):
            return _selection.write(self, key, value)
        # Unlike an ordinary array, this one takes values of any kind.
        fits = self.dtype.kind in "fc" if is_number(value) else type_code(value) == type_code(self)
        if not fits:
            value = asarray(value, self.dtype, device=self.device)
        has_rows = _masks.is_mask_of(self, key) and getattr(value, "ndim", 0) > 0
        if has_rows and not _core.is_in_transform() and value.ndim <= self.ndim - key.ndim + 1:
            return _masks.write(self, key, value)
        return set_item(self, key, value)

    def __iter__(self) -> Iterator[Any]:
        is_long = self.ndim == 1 and len(self) > _MOST_UNPACKED
        return _elements(self) if is_long and not _core.is_traced(self) else Array.__iter__(self)

    def __contains__(self, value: ArrayLike) -> bool:
        return bool(fu.any(uf.equal(self, value)))

    def __str__(self) -> str:
        return repr(self) if _core.is_traced(self) else str(on_host(self))

    def __repr__(self) -> str:
        if _core.is_traced(self):
            return f"array(traced, shape={self.shape}, dtype={self.dtype})"
        return repr(on_host(self))

    def copy(self, order: str = "C") -> Array:
        return _core.as_class(_core.copy(self), type(self))

    def __copy__(self) -> Array:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (_core.as_class(self, Array), type(self))

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        Array.__array_namespace__(self, api_version=api_version)
        return sys.modules["fusile.numpy"]

    @property
    def flat(self) -> _Flat:
        return _Flat(self)

    @flat.setter
    def flat(self, values: ArrayLike) -> None:
        _Flat(self)[:] = values

    def astype(
        self,
        dtype: DTypeLike,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Array:
        if casting != "unsafe" and not numpy.can_cast(self.dtype, supported(dtype), casting):
            raise TypeError(
                f"Cannot cast {self.dtype} to {supported(dtype)} by the rule '{casting}'"
            )
        return _creation.astype(self, dtype, copy=copy)

    def reshape(self, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
        return _shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)

    def flatten(self, order: str = "C") -> Array:
        return _core.copy(_shapes.ravel(self, order))

    def compress(self, condition: ArrayLike, axis: int | None = None, out: Any = None) -> Any:
        return _indexing.compress(condition, self, axis, out)

    def sort(self, axis: int = -1, *arguments: Any, **options: Any) -> None:
        self[...] = _sorting.sort(self, axis, *arguments, **options)

    def partition(self, kth: Any, axis: int = -1, *arguments: Any, **options: Any) -> None:
        self[...] = _sorting.partition(self, kth, axis, *arguments, **options)

    def to_numpy(self) -> Any:
        """By this name Matplotlib converts what is not NumPy's own."""
        return numpy.asarray(self)

    @property
    def strides(self) -> tuple[int, ...]:
        """Of the array that NumPy is given for this one, as are the flags."""
        return numpy.asarray(self).strides

    @property
    def flags(self) -> _Flags:
        flags = numpy.asarray(self).flags
        return _Flags(flags.c_contiguous, flags.f_contiguous, flags.writeable)

    def tobytes(self, order: Any = "C") -> bytes:
        return bytes(on_host(self).tobytes(order))

    def tofile(self, *arguments: Any, **options: Any) -> None:
        on_host(self).tofile(*arguments, **options)


def _restored(x: Array, kind: type[Array]) -> Array:
    return _core.as_class(x, kind)


class _ScalarMethods(Base):
    # Not views, since a scalar never changes.
    real = property(lambda self: _core.call("real", self))
    imag = property(lambda self: _core.call("imag", self))

    def __hash__(self) -> int:
        return hash(self.item())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.item()) if ndigits is None else self.round(ndigits)

    def __trunc__(self) -> int:
        return int(self)

    def is_integer(self) -> bool:
        return float(self).is_integer()


class _SelectionMethods(Selection):
    def astype(self, dtype: DTypeLike, **options: Any) -> Selection:
        return Selection(asarray(self.values, dtype), self.mask)

    def copy(self) -> Selection:
        return self

    def conj(self) -> Selection:
        return Selection(self.values.conj(), self.mask)

    @property
    def real(self) -> Selection:
        return Selection(self.values.real, self.mask)

    @property
    def imag(self) -> Selection:
        return Selection(self.values.imag, self.mask)


def _members(source: type) -> dict[str, Any]:
    return {name: x for name, x in vars(source).items() if callable(x) or isinstance(x, property)}


def _functions(table: dict[ModuleType, list[str]]) -> dict[str, Any]:
    return {name: getattr(module, name) for module, names in table.items() for name in names}


def install() -> None:
    shared = {f"__{name}__": _operator(f) for name, f in (_ARITHMETIC | _COMPARISONS).items()}
    shared |= {f"__r{name}__": _reflected(f) for name, f in _ARITHMETIC.items()}
    shared |= {name: _unary(f) for name, f in _UNARY.items()} | _functions(_OF_SELECTIONS)
    updates = {f"__i{name}__": shared[f"__{name}__"] for name in _ARITHMETIC if name != "divmod"}
    repeats = {name: _unless_sequence(shared[name]) for name in ("__mul__", "__rmul__")}
    members = {
        Base: shared | _functions(_OF_ARRAYS) | _members(_Methods),
        ndarray: {name: _in_place(operator) for name, operator in updates.items()},
        scalar: updates | repeats | _members(_ScalarMethods),
        Selection: shared | _members(_SelectionMethods),
    }
    for kind, own in members.items():
        for name, member in own.items():
            setattr(kind, name, member)
    numbers.Number.register(scalar)
