"""The class of universal functions. NumPy's own ufunc of each name says how it promotes."""

import functools
from collections.abc import Callable
from typing import Any

import numpy
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

import fusile as fu

from .. import _core
from .._core import Array, type_code
from .._dtypes import as_dtype
from ._array import (
    PYTHON_NUMBERS,
    TYPES,
    ArrayLike,
    Axes,
    DTypeLike,
    Out,
    array_on,
    arrays,
    asarray,
    cast,
    device_among,
    into,
    is_number,
    new,
    on_host,
    promoted,
    refuse,
    supported,
    target_of,
)
from ._selection import has_selection, map_selections, product, refuse_length

# For the ufuncs that the library has such ops for. The others go through a `scan`, in order.
_REDUCTIONS = {
    "add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min",
    "logical_and": "all", "logical_or": "any", "logaddexp": "logsumexp",
}  # fmt: skip
_SCANS = {
    "add": "cumulative_sum", "multiply": "cumulative_prod",
    "maximum": "cumulative_max", "minimum": "cumulative_min",
}  # fmt: skip
_SCATTERS = {"add": "scatter_add", "maximum": "scatter_max", "minimum": "scatter_min"}
_HOST_SCALARS = *PYTHON_NUMBERS, numpy.generic
_FLOAT64 = fu.float64.value
_OPTIONS = {"where", "dtype", "casting", "order", "subok"}


def limit_of(dtype: Any, is_greatest: bool) -> Any:
    if dtype.kind in "iu":
        return numpy.iinfo(dtype).max if is_greatest else numpy.iinfo(dtype).min
    if dtype.kind == "b":
        return is_greatest
    return numpy.inf if is_greatest else -numpy.inf


def axes_first(x: Array, axes: tuple[int, ...]) -> Array:
    """Those axes, joined into one that leads."""
    moved = fu.moveaxis(x, axes, tuple(range(len(axes))))
    return moved.reshape(int(numpy.prod(moved.shape[: len(axes)])), *moved.shape[len(axes) :])


def axes_of(x: Array, axis: Axes) -> tuple[int, ...]:
    if axis is None or (x.ndim == 0 and axis in (0, -1)):
        return tuple(range(x.ndim))
    return tuple(normalize_axis_tuple(axis, x.ndim))


class ufunc:  # noqa: N801
    """`compute` is an op's name, or a function of arrays that have the dtypes of NumPy's loop."""

    __module__ = "fusile.numpy"

    def __init__(
        self,
        name: str,
        compute: str | Callable[..., Any] | None = None,
        *,
        takes_numbers: bool = False,
    ) -> None:
        self._numpy = getattr(numpy, name)
        self.__name__ = name
        self.nin, self.nout, self.nargs = self._numpy.nin, self._numpy.nout, self._numpy.nargs
        self.identity, self.signature = self._numpy.identity, self._numpy.signature
        self._takes_numbers = takes_numbers or not callable(compute)
        self.compute: Callable[..., Any] = (
            compute if callable(compute) else functools.partial(_core.call, compute or name)
        )
        # By the type codes of operands that it has met: their casts, and whether they need none.
        self._casts: dict[tuple[int, ...], tuple[fu.DType | None, ...]] = {}
        self.ready = set[tuple[int, ...]]()

    def __repr__(self) -> str:
        return f"<ufunc '{self.__name__}'>"

    def __reduce__(self) -> str:
        return self.__name__

    @functools.lru_cache(4096)  # noqa: B019
    def _loop(self, codes: tuple[int, ...], dtype: Any, casting: str) -> tuple[Any, ...]:
        types = [numpy.dtype(bool) if TYPES[code] is bool else TYPES[code] for code in codes]
        if all(isinstance(each, type) for each in types):
            types = [numpy.dtype(each) for each in types]
        fixed = {} if dtype is None else {"signature": (*[None] * self.nin, *[dtype] * self.nout)}
        loop = self._numpy.resolve_dtypes((*types, *[None] * self.nout), casting=casting, **fixed)
        return tuple(loop[: self.nin])

    def apply(self, *operands: ArrayLike, dtype: Any = None, casting: str = "same_kind") -> Any:
        if len(operands) == 2 and dtype is None and casting == "same_kind":
            a, b = operands
            # Beside float64, NumPy's own float promotes as Python's does.
            if type(b) is numpy.float64 and type_code(a) == _FLOAT64:
                operands = a, b = a, float(b)
            elif type(a) is numpy.float64 and type_code(b) == _FLOAT64:
                operands = a, b = float(a), b
            if (casts := self._casts.get((type_code(a), type_code(b)))) is not None:
                first, second = casts
                return self.compute(
                    a if first is None else _core.call("astype", a, first),
                    b if second is None else _core.call("astype", b, second),
                )
        return self._apply_to_any(operands, dtype, casting)

    def _apply_to_any(self, operands: tuple[ArrayLike, ...], dtype: Any, casting: str) -> Any:
        if has_selection(*operands) and self.signature is not None:
            return product(*operands) if self.__name__ == "matmul" else refuse_length()
        if has_selection(*operands):
            return map_selections(functools.partial(self.apply, dtype=dtype), *operands)
        device = device_among(operands)
        given = [x if is_number(x) else array_on(x, device) for x in operands]
        codes = tuple(map(type_code, given))
        loop = self._loop(codes, dtype, casting)
        # The library gives a number the dtype of the array beside it, and compares it exactly.
        keeps_numbers = self._takes_numbers and not all(map(is_number, given))
        converted = [
            x if keeps_numbers and is_number(x) else asarray(x, wanted, device=device)
            for x, wanted in zip(given, loop, strict=True)
        ]
        if dtype is None and (keeps_numbers or not any(map(is_number, given))):
            pairs = zip(codes, converted, strict=True)
            casts = tuple(None if code == type_code(x) else as_dtype(x) for code, x in pairs)
            self._casts[codes] = casts
            if all(each is None for each in casts):
                self.ready.add(codes)
        return self.compute(*converted)

    def __call__(self, *arguments: ArrayLike, out: Out = None, **options: Any) -> Any:
        if out is None and not options and tuple(map(type_code, arguments)) in self.ready:
            return self.compute(*arguments)
        operands, outs = arguments[: self.nin], arguments[self.nin :]
        if len(operands) < self.nin or len(outs) > self.nout or (outs and out is not None):
            raise TypeError(f"{self.__name__} takes {self.nin} operands and {self.nout} outputs")
        if out is not None or outs or options:
            outs = outs or (out if isinstance(out, tuple) else (out,))
            return self._call_with_options(operands, (*outs, None)[: self.nout], options)
        # Without an array there is nothing for a device to do, and the result can be a size.
        if all(isinstance(x, _HOST_SCALARS) for x in operands):
            return self._numpy(*operands)
        return self.apply(*operands)

    def _call_with_options(
        self, operands: tuple[Any, ...], outs: tuple[Out, ...], options: dict[str, Any]
    ) -> Any:
        if unknown := options.keys() - _OPTIONS:
            refuse(f"the option '{unknown.pop()}' of {self.__name__}")
        dtype, casting = options.get("dtype"), options.get("casting", "same_kind")
        if device_among(operands) is None and (device := device_among(outs)) is not None:
            operands = (asarray(operands[0], device=device), *operands[1:])
        found = self.apply(
            *operands, dtype=None if dtype is None else supported(dtype), casting=casting
        )
        pairs = zip(outs, found if self.nout > 1 else [found], strict=True)
        results = tuple(into(out, x, options.get("where", True), casting) for out, x in pairs)
        return results if self.nout > 1 else results[0]

    def _require_binary(self, method: str) -> None:
        if self.nin != 2 or self.nout != 1 or self.signature is not None:
            raise ValueError(f"{method} is only supported for binary functions")

    def _to_reduce(self, array: ArrayLike, dtype: DTypeLike, out: Out) -> Array:
        self._require_binary("reduce")
        x = asarray(array)
        dtype = getattr(out, "dtype", None) if dtype is None else dtype
        if dtype is None:
            dtype = self._numpy.resolve_dtypes((None, x.dtype, None), reduction=True)[0]
        return asarray(x, dtype)

    def _scanned(self, rows: Array) -> tuple[Array, Array]:
        """The last running value, and all but the first."""

        def step(state: Array, row: Array) -> tuple[Array, Array]:
            following = cast(self.apply(state, row), rows.dtype)
            return following, following

        return (rows[0], rows[1:]) if rows.shape[0] == 1 else fu.scan(step, rows[0], rows[1:])

    def _neutral(self, x: Array, initial: ArrayLike) -> Array:
        """What stands in for the elements that `where` leaves out."""
        value = self.identity
        if self.__name__ in ("maximum", "minimum"):
            value = limit_of(x.dtype, is_greatest=self.__name__ == "minimum")
        elif self.__name__ in ("fmax", "fmin"):
            value = initial
        if value is None:
            refuse(f"`where` in {self.__name__}.reduce, which has no identity")
        return cast(array_on(value, x.device), x.dtype)

    def reduce(
        self,
        array: ArrayLike,
        /,
        axis: Axes = 0,
        dtype: DTypeLike = None,
        out: Out = None,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: ArrayLike = True,
    ) -> Any:
        x = self._to_reduce(array, dtype, out)
        axes = axes_of(x, axis)
        if where is not True:
            x = fu.where(array_on(where, x.device), x, self._neutral(x, initial))
        start = None if initial is None else cast(array_on(initial, x.device), x.dtype)
        is_empty = any(type(x.shape[each]) is int and x.shape[each] == 0 for each in axes)
        if is_empty and start is None and self.identity is None:
            raise ValueError(f"zero-size array to reduction {self.__name__}, which has no identity")
        op = _REDUCTIONS.get(self.__name__)
        if op is not None and not is_empty and (x.dtype.kind != "c" or op in ("sum", "prod")):
            result = cast(_core.call(op, x, axes, keepdims=keepdims), x.dtype)
            return into(out, result if start is None else self.apply(start, result))
        rows = axes_first(x, axes)
        if start is not None or is_empty:
            first = self._neutral(x, None) if start is None else start
            rows = fu.concat([fu.broadcast_to(first, (1, *rows.shape[1:])), rows])
        result = self._scanned(rows)[0]
        return into(out, _core.copy(fu.expand_dims(result, axes) if keepdims else result))

    def accumulate(
        self, array: ArrayLike, /, axis: int = 0, dtype: DTypeLike = None, out: Out = None
    ) -> Any:
        x = self._to_reduce(array, dtype, out)
        axis = normalize_axis_index(axis, x.ndim)
        if (op := _SCANS.get(self.__name__)) is not None:
            return into(out, cast(_core.call(op, x, axis), x.dtype))
        rows = fu.moveaxis(x, axis, 0)
        if rows.shape[0] > 0:
            rows = fu.concat([rows[:1], self._scanned(rows)[1]])
        return into(out, _core.copy(fu.moveaxis(rows, 0, axis)))

    def reduceat(
        self,
        array: ArrayLike,
        /,
        indices: ArrayLike,
        axis: int = 0,
        dtype: DTypeLike = None,
        out: Out = None,
    ) -> Any:
        """The indices are read, since they decide how much work there is."""
        rows = fu.moveaxis(self._to_reduce(array, dtype, out), axis, 0)
        starts = numpy.asarray(on_host(indices), int)
        if ((starts < 0) | (starts >= len(rows))).any():
            raise IndexError(f"{self.__name__}.reduceat: an index is not in [0, {len(rows)})")
        counts = numpy.maximum(numpy.diff(starts, append=len(rows)) - 1, 0)
        segments = numpy.repeat(numpy.arange(starts.size), counts)
        steps = numpy.arange(segments.size) - (numpy.cumsum(counts) - counts)[segments]
        result = rows[starts]
        self.at(result, segments, rows[starts[segments] + 1 + steps])
        return into(out, fu.moveaxis(result, 0, axis))

    def outer(self, a: ArrayLike, b: ArrayLike, /, **options: Any) -> Any:
        first, second = arrays(a, b)
        return self(first.reshape((*first.shape, *[1] * second.ndim)), second, **options)

    def at(self, a: ArrayLike, indices: Any, b: ArrayLike = None, /) -> None:
        """In place, and once for each time that an index occurs."""
        target = target_of(a)
        if (b is None) != (self.nin == 1):
            raise ValueError(f"{self.__name__}.at takes {self.nin - 1} operands after the indices")
        places = new("arange", target.size, device=target.device).reshape(target.shape)[indices]
        operands = [] if b is None else [promoted(target, b)[1]]
        operands = [fu.broadcast_to(x, places.shape).reshape(-1) for x in operands]
        flat, places = target.reshape(-1), places.reshape(-1)
        op = _SCATTERS.get(self.__name__)
        if self.__name__ == "subtract":
            op, operands = "scatter_add", [-operands[0]]
        if places.size == 0:
            return
        if op is not None and flat.dtype.kind == operands[0].dtype.kind != "b":
            flat = _core.call(op, flat, places, cast(operands[0], flat.dtype))
        else:

            def step(state: Array, given: list[Array]) -> tuple[Array, None]:
                state[given[0]] = self.apply(state[given[0]], *given[1:])
                return state, None

            flat = fu.scan(step, flat, [places, *operands])[0]
        _core.assign(target, flat.reshape(target.shape))
