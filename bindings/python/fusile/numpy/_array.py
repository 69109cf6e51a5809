"""The classes of NumPy's arrays and scalars, and how anything else becomes one.

An op of the library that is given one of these returns one, so the functions of this package only
convert their arguments. _methods.py gives the classes their methods.
"""

import operator
import warnings
from collections.abc import Callable, Iterable, Iterator
from types import FunctionType
from typing import Any, NoReturn, TypeAlias

import numpy

from .. import _core
from .._core import Array, Device, Dim, DType, as_class, call, type_code
from .._dtypes import as_dtype
from .._exchange import as_device, copy_to_numpy, from_dlpack, from_numpy, note_taken
from .._types import DeviceLike

ArrayLike: TypeAlias = Any
DTypeLike: TypeAlias = Any
Axes: TypeAlias = int | tuple[int, ...] | list[int] | None
Out: TypeAlias = Any

PYTHON_NUMBERS = bool, int, float, complex
# What each `type_code` stands for.
TYPES: list[Any] = [*(dtype.__numpy_dtype__ for dtype in DType), *PYTHON_NUMBERS, None]
_FIRST_NUMBER = len(DType)


class Base(Array):
    __slots__ = ()

    @property
    def dtype(self) -> Any:
        return TYPES[type_code(self)]


class ndarray(Base):  # noqa: N801
    """A Fusile array that has NumPy's dtypes, promotion and methods."""

    __slots__ = ()
    __module__ = "fusile.numpy"

    def __class_getitem__(cls, _parameters: object) -> type:
        return cls


class scalar(Base):  # noqa: N801
    """A result without axes. As with NumPy's scalars, `+=` makes a new one."""

    __slots__ = ()


_core.set_numpy_classes(ndarray, scalar)


class UnsupportedError(NotImplementedError, TypeError):
    """NumPy can do it, and this package cannot."""


def refuse(what: str) -> NoReturn:
    raise UnsupportedError(f"fusile.numpy does not support {what}")


def missing_name(submodule: str = "") -> Callable[[str], NoReturn]:
    """A module's `__getattr__`, which tells NumPy's names that are missing here from typos."""

    def report(name: str) -> NoReturn:
        path = f"{submodule}.{name}".lstrip(".")
        theirs = operator.attrgetter(submodule)(numpy) if submodule else numpy
        if name in dir(theirs) and not name.startswith("_"):
            raise AttributeError(
                f"fusile.numpy does not have NumPy's {path}; to run it on the host, import NumPy "
                f"too and call numpy.{path}"
            )
        raise AttributeError(f"module 'fusile.numpy' has no attribute '{path}'")

    return report


def name_functions(namespace: dict[str, Any]) -> None:
    """Gives those that a factory made their public names, for messages and for pickle."""
    for name, function in namespace.items():
        is_ours = isinstance(function, FunctionType) and function.__module__.startswith("fusile")
        if is_ours and "<locals>" in function.__qualname__ and not name.startswith("_"):
            for each in function, getattr(function, "__wrapped__", function):
                each.__name__ = each.__qualname__ = name
                each.__module__ = namespace["__name__"]


def supported(dtype: DTypeLike) -> Any:
    """As NumPy's dtype. None is float64."""
    theirs = dtype.__numpy_dtype__ if isinstance(dtype, DType) else numpy.dtype(dtype)
    try:
        return as_dtype(theirs).__numpy_dtype__
    except TypeError:
        pass
    refuse(f"the dtype {theirs}; its arrays hold booleans and numbers")


def is_number(x: object) -> bool:
    """Python's own, or one that was passed to a transform. It takes the dtype that it meets."""
    return _FIRST_NUMBER <= type_code(x) < len(TYPES) - 1


def is_traced(x: object) -> bool:
    return isinstance(x, Array) and _core.is_traced(x)


def _are_python_numbers(items: Iterable[object]) -> bool:
    return set(map(type, items)).issubset(PYTHON_NUMBERS)


def leaves_of(nested: object) -> Iterator[Any]:
    """It passes over lists of Python's numbers, which may be long."""
    if not isinstance(nested, list | tuple):
        yield nested
    elif not _are_python_numbers(nested):
        for item in nested:
            yield from leaves_of(item)


def device_among(given: Iterable[Any]) -> Device | None:
    for x in given:
        if isinstance(x, Array):
            return x.device
        is_nested = isinstance(x, list | tuple) and not _are_python_numbers(x)
        if is_nested and (device := device_among(x)) is not None:
            return device
    return None


def new(op: str, *arguments: object, **options: object) -> Array:
    """Of an op that is given no array."""
    return as_class(call(op, *arguments, **options), ndarray)


def cast(x: Array, dtype: Any) -> Array:
    """By NumPy's unsafe rule. It is `x` itself if that has the dtype."""
    if x.dtype == dtype:
        return x
    if x.dtype.kind == "c" and dtype.kind == "b":
        return call("not_equal", x, 0)
    if x.dtype.kind == "c" and dtype.kind != "c":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, numpy.exceptions.ComplexWarning, stacklevel=3)
        x = call("real", x)
    if x.dtype.kind == "f" and dtype.kind in "iu" and dtype.itemsize < 4:
        x = call("astype", x, DType.int32)  # the library saturates, and NumPy wraps from here
    return call("astype", x, as_dtype(dtype))


def _from_array(x: Array, dtype: Any) -> Array:
    if is_number(x):
        return new("astype", x, supported(TYPES[type_code(x)]) if dtype is None else dtype)
    x = as_class(_core.copy(x) if type(x) is scalar else x, ndarray)
    return x if dtype is None else as_class(cast(x, dtype), ndarray)


def _from_foreign(given: Any, dtype: Any, device: DeviceLike) -> Array:
    if isinstance(given, Dim):
        return _from_array(_core.weak_array(given, as_device(device)), dtype)
    if isinstance(given, list | tuple) and (beside := device_among(given)) is not None:
        items = [asarray(item, dtype, device=device or beside) for item in given]
        return call("stack", promoted(*items))
    if hasattr(given, "__dlpack__") and not isinstance(given, numpy.ndarray):
        return _from_array(from_dlpack(given, device=device, copy=True), dtype)
    for leaf in leaves_of(given):
        note_taken(leaf)
    values = numpy.asarray(given, dtype)
    dtype = supported(values.dtype)
    if values.ndim == 0:  # a constant, which costs no memory and no copy
        return new("full", (), values.item(), dtype, device=device)
    return as_class(from_numpy(values, device), ndarray)


def asarray(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: object = None,
) -> Array:
    """Another library's memory is copied, unless `copy` is False."""
    if type(a) is ndarray and dtype is None and device is None and not copy:
        return a
    dtype = None if dtype is None else supported(dtype)
    if copy is False and isinstance(a, numpy.ndarray):
        a = from_dlpack(a, copy=False)
    if not isinstance(a, Array):
        if copy is False:
            raise ValueError(f"asarray: a {type(a).__name__} cannot become an array without a copy")
        return _from_foreign(a, dtype, device)
    x = _from_array(a, dtype)
    if device is not None and as_device(device) != x.device:
        x = as_class(x.to_device(device), ndarray)
    if copy is False and _core.storage_id(x) != _core.storage_id(a):
        raise ValueError("asarray: another dtype or device needs a copy")
    return as_class(_core.copy(x), ndarray) if copy else x


def arrays(*given: ArrayLike) -> list[Array]:
    """What is no array yet goes to the device of those that are."""
    if set(map(type, given)) == {ndarray}:
        return list(given)
    device = device_among(given)
    return [array_on(x, device) for x in given]


def promoted(*given: ArrayLike, device: Device | None = None) -> list[Array]:
    """As arrays of their common dtype."""
    if set(map(type, given)) == {ndarray} and len(set(map(type_code, given))) == 1:
        return list(given)
    device = device or device_among(given)
    typed = [x if is_number(x) else array_on(x, device) for x in given]
    dtype = numpy.result_type(*(TYPES[type_code(x)]() if is_number(x) else x.dtype for x in typed))
    return [asarray(x, dtype, device=None if isinstance(x, Array) else device) for x in typed]


def array_on(x: ArrayLike, device: Device | None) -> Array:
    return asarray(x) if isinstance(x, Array) else asarray(x, device=device)


def inexact(a: ArrayLike) -> Array:
    """Booleans and integers become float64."""
    x = asarray(a)
    return asarray(x, float) if x.dtype.kind in "biu" else x


def indices_beside(indices: ArrayLike, x: Array) -> Array:
    found = array_on(indices, x.device)
    if found.dtype.kind not in "biu" and found.size > 0:
        raise TypeError(f"indices must be integers, not {found.dtype}")
    return found if found.dtype.kind in "iu" else asarray(found, int)


def size_of(size: Any) -> Any:
    return size if isinstance(size, Dim) else operator.index(size)


def shape_of(shape: Any) -> tuple[Any, ...]:
    is_one = not hasattr(shape, "__len__") or getattr(shape, "ndim", None) == 0
    return (size_of(shape),) if is_one else tuple(map(size_of, shape))


def on_host(given: Any) -> Any:
    """With NumPy's arrays and scalars in the place of Fusile's, in lists, tuples and dicts too."""
    if isinstance(given, Array):
        values = copy_to_numpy(given if isinstance(given, Base) else asarray(given))
        return values[()] if type(given) is scalar else values
    if type(given) in (list, tuple):
        return type(given)(map(on_host, given))
    return {key: on_host(x) for key, x in given.items()} if type(given) is dict else given


def target_of(a: Any) -> Array:
    """An array that a function changes. A write to one of NumPy's must reach its memory."""
    if isinstance(a, numpy.ndarray):
        return asarray(a, copy=False)
    if not isinstance(a, Array):
        raise TypeError(f"a {type(a).__name__} cannot be changed in place; give an array")
    return as_class(a, ndarray)


def into(out: Out, result: Array, where: ArrayLike = True, casting: Any = "unsafe") -> Any:
    """The result, or `out` once that holds it."""
    if out is None:
        return result
    target = target_of(out)
    if result.dtype != target.dtype and not numpy.can_cast(result.dtype, target.dtype, casting):
        raise TypeError(f"Cannot cast {result.dtype} to {target.dtype} by the rule '{casting}'")
    values = cast(result, target.dtype)
    if not isinstance(out, Array):
        values = values.to_device(target.device)
    if values.shape != target.shape:
        values = call("broadcast_to", values, target.shape)
    if where is not True:
        values = call("where", array_on(where, target.device), values, target)
    _core.assign(target, values)
    return out
