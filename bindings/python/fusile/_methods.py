"""The methods of `Array`, which behaves as NumPy's does: a write through a view is seen by all.

The class itself is the extension module's, so that the modules which these methods call can name
it. _core.pyi declares them.
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _core, _exchange
from ._array_methods import NumpyMethods
from ._core import Array, Device, Dim, call, elementwise, view
from ._dtypes import rank_of_kind
from ._subscripts import converted_to, get_item, set_item
from ._types import DeviceLike, DTypeLike, Operand, Size, Sizes

_Operator: TypeAlias = Callable[[Array, Operand], Array]
_API_VERSIONS = "2021.12", "2022.12", "2023.12", "2024.12", "2025.12"
_OPERANDS = Array, int, float, complex, Dim, np.ndarray, np.generic
# Beside a number they count as Python's, or their product with a float would have only 32 bits.
_NUMPY_WHOLES = {np.int64, np.bool}


def _operator(op: str, is_reflected: bool = False) -> _Operator:
    def method(self: Array, other: Operand, /) -> Any:
        if not isinstance(other, _OPERANDS):
            return NotImplemented
        if type(other) in _NUMPY_WHOLES and _core.is_weak(self):
            other = other.item()  # type: ignore[union-attr]
        return elementwise(op, other, self) if is_reflected else elementwise(op, self, other)

    return method


def _operators(op: str) -> tuple[_Operator, _Operator, _Operator]:
    def in_place(self: Array, other: Operand, /) -> Any:
        def updated() -> Array:
            result = elementwise(op, self, other)
            if result.shape != self.shape:
                raise _core.ShapeError(f"{op}: shape {result.shape} cannot replace {self.shape}")
            return converted_to(self.dtype, result)

        if _core.is_weak(self):  # a number cannot change, so Python binds its name to a new one
            return NotImplemented
        _core.update(self, updated)
        return self

    return _operator(op), _operator(op, is_reflected=True), in_place


class _Methods(Array):
    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("pow")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("bitwise_right_shift")
    __eq__ = _operator("equal")
    __ne__ = _operator("not_equal")
    __lt__ = _operator("less")
    __le__ = _operator("less_equal")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")

    def __abs__(self, /) -> Array:
        return call("abs", self)

    def __neg__(self, /) -> Array:
        return call("negative", self)

    def __pos__(self, /) -> Array:
        return call("positive", self)

    def __invert__(self, /) -> Array:
        return call("bitwise_invert", self)

    __getitem__ = get_item

    def __setitem__(self, key: object, value: Any, /) -> None:
        set_item(self, key, value)

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("an array of shape () has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return (self[position] for position in range(len(self)))

    def __contains__(self, value: Operand) -> bool:
        return bool(call("any", elementwise("equal", self, value)))

    @property
    def T(self) -> Array:  # noqa: N802
        return view("transpose", self)

    @property
    def mT(self) -> Array:  # noqa: N802
        return view("matrix_transpose", self)

    def astype(self, dtype: DTypeLike, /) -> Array:
        return call("astype", self, dtype)

    def reshape(self, first: Sizes, /, *others: Size) -> Array:
        return view("reshape", self, (first, *others) if others else first)

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Array:
        if stream is not None:
            raise ValueError("to_device: a device keeps its own stream, so none can be given")
        return call("to_device", self, device=device)

    def item(self, *index: Any) -> Any:
        if index:
            key = index[0] if len(index) == 1 else index
            return (self[key] if isinstance(key, tuple) else self.reshape(-1)[key]).item()
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} is not one value; use any or all")
        number = _core.number_of(self)
        return _exchange.copy_to_numpy(self).item() if number is None else number

    def tolist(self) -> Any:
        return self.item() if self.ndim == 0 else _exchange.copy_to_numpy(self).tolist()

    def __bool__(self, /) -> bool:
        return bool(self.item())

    def __int__(self, /) -> int:
        return int(self.item())

    def __float__(self, /) -> float:
        return float(self.item())

    def __complex__(self, /) -> complex:
        return complex(self.item())

    def __index__(self, /) -> int:
        if self.ndim != 0 or rank_of_kind(self.dtype) != 1:
            raise TypeError(f"an array of {self.dtype} and shape {self.shape} is not an index")
        return int(self)

    def __str__(self) -> str:
        return repr(self) if _core.is_traced(self) else str(_core.call_any("to_string", self))

    def __repr__(self) -> str:
        values = f"traced, shape={self.shape}" if _core.is_traced(self) else str(self)
        place = "" if self.device == Device("cpu") else f", device='{self.device}'"
        return f"Array({values}, dtype={self.dtype}{place})".replace("\n", "\n      ")

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __copy__(self) -> Array:
        return _core.copy(self)

    def __deepcopy__(self, memo: object) -> Array:
        return _core.copy(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _exchange.from_bytes, (
            _exchange.to_bytes(self),
            self.dtype.name,
            self.shape,
            self.device.name,
        )

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version not in (None, *_API_VERSIONS):
            raise ValueError(f"the array API has no version {api_version} that Fusile knows")
        return sys.modules["fusile"]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """On the CPU it shares the memory, unless a copy is asked for."""
        return _exchange.to_numpy(self, dtype, copy)

    def __array_function__(
        self, function: Any, types: Iterable[type], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """NumPy's functions give NumPy's arrays. By themselves, some would call the methods."""
        if any(issubclass(each, Array) and each is not Array for each in types):
            return NotImplemented  # those of `fusile.numpy` decide
        if function in (np.shape, np.ndim, np.size):  # they need no values
            return function.__wrapped__(*args, **kwargs)
        return _exchange.with_host_arrays(function, args, kwargs)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return _exchange.dlpack_device(self.device)

    def __dlpack__(
        self,
        /,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return _exchange.to_dlpack(self, stream, max_version, dl_device, copy)


def install() -> None:
    for name, member in (vars(_Methods) | vars(NumpyMethods)).items():
        if callable(member) or isinstance(member, property):
            setattr(Array, name, member)
    Array.__hash__ = None  # type: ignore[assignment]
    Array.__array_priority__ = 100  # so that NumPy's operators leave the work to these
    Array.__module__ = "fusile"
