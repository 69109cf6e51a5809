"""Kernels, and their launches."""

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, get_args, get_origin

from .. import _core, _lang
from .._core import Array, DType
from .._dtypes import rank_of_kind
from .._flat import as_arrays, write_back_foreign
from .._free_variables import FreeVariables
from .._lang import Grid, Role
from .._types import Size, Sizes
from ._memory import In, InOut, Out
from ._values import Value, Vec, dtype_for_argument, real_dtype, value_of

__all__ = ["Grid", "Kernel", "groups", "kernel", "threads"]

_ROLES = {Value: Role.number, In: Role.input, InOut: Role.update, Out: Role.output}
_LAUNCH_WIDTH = 0  # the width of a Vec that leaves it to the launch


def _axes(count: Sizes) -> tuple[Size, ...]:
    return tuple(count) if isinstance(count, Sequence) else (count,)


def threads(
    count: Sizes, /, *, group: Sizes = (), vector_width: int = 1, check_bounds: bool = True
) -> Grid:
    """At least so many invocations, along one to three axes, in groups of 256 or 32 x 8 by default.

    Without `check_bounds`, an access out of bounds is undefined.
    """
    return Grid(_axes(count), False, _axes(group), vector_width, check_bounds)


def groups(
    count: Sizes, /, *, group: Sizes = (), vector_width: int = 1, check_bounds: bool = True
) -> Grid:
    """So many groups. The options are those of `threads`."""
    return Grid(_axes(count), True, _axes(group), vector_width, check_bounds)


class _Parameter(NamedTuple):
    kind: Any  # a key of _ROLES
    dtype: DType | None  # None for the argument's
    width: int | None  # None for scalars

    def traced(self, place: int, dtype: DType) -> object:
        if self.kind is Value:
            return value_of(_lang.number_parameter(place), dtype)
        width = _lang.launch_width() if self.width == _LAUNCH_WIDTH else self.width
        return self.kind(_lang.array_parameter(place), dtype, width)


def _parameter(kernel: str, declared: inspect.Parameter) -> _Parameter:
    """Of an annotation such as `In`, `Out[Vec]` or `Annotated[In[Vec], fu.float32, 4]`."""
    given = declared.annotation
    hint, *extras = get_args(given) if get_origin(given) is Annotated else [given]
    kind = get_origin(hint) or hint
    if kind not in _ROLES or declared.kind > declared.POSITIONAL_OR_KEYWORD:
        raise TypeError(
            f"kernel {kernel}: '{declared.name}' must be a plain parameter, annotated as "
            "fu.lang.In, InOut, Out or Value"
        )
    dtype = next((real_dtype(x) for x in extras if not isinstance(x, int)), None)
    width = next((x for x in extras if isinstance(x, int)), _LAUNCH_WIDTH)
    return _Parameter(kind, dtype, width if get_args(hint) == (Vec,) else None)


class Kernel:
    """What `kernel` makes of a function.

    It is traced once for each device, set of options, and dtypes and ranks of its arrays, and
    again when a variable that it reads by name has changed, as under `jit`.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        functools.update_wrapper(self, function)
        self._function, self.name = function, function.__name__
        declared = inspect.signature(function, eval_str=True).parameters.values()
        self._parameters = [_parameter(self.name, each) for each in declared]
        self._forget_traces()

    def launch(self, grid: Grid, /, *arguments: object) -> None:
        """Records a launch on the arrays' device. Each `Out` and `InOut` then has its result."""
        if not isinstance(grid, Grid) or len(arguments) != len(self._parameters):
            raise TypeError(
                f"kernel {self.name}: pass fu.lang.threads(...) or groups(...), and then "
                f"{len(self._parameters)} arguments"
            )
        arrays = as_arrays(list(arguments))
        self._require_separate_results(arguments, arrays)
        dtypes = self._dtypes_for(arrays)
        if self._variables.have_changed():
            self._forget_traces()

        def trace() -> None:
            typed = enumerate(zip(self._parameters, dtypes, strict=True))
            result = self._function(*(each.traced(i, dtype) for i, (each, dtype) in typed))
            if result is not None:
                raise TypeError(f"kernel {self.name} returns a value; store it to an Out")
            self._variables.watch([self._function], set())

        printed = self._typed(dtypes).launch(grid, arrays, trace)
        write_back_foreign(list(arguments), arrays)
        if printed:
            print(printed, end="")

    def __call__(self, *_: object) -> None:
        raise TypeError(f"a kernel is launched: {self.name}.launch(fu.lang.threads(n), ...)")

    def _forget_traces(self) -> None:
        self._variables = FreeVariables(is_first=False)
        self._by_dtypes: dict[tuple[DType, ...], _lang.TypedKernel] = {}

    def _typed(self, dtypes: tuple[DType, ...]) -> _lang.TypedKernel:
        if (found := self._by_dtypes.get(dtypes)) is None:
            parameters = [
                (_ROLES[each.kind], dtype, 1 if each.width is None else each.width)
                for each, dtype in zip(self._parameters, dtypes, strict=True)
            ]
            found = self._by_dtypes[dtypes] = _lang.TypedKernel(self.name, parameters)
        return found

    def _require_separate_results(self, arguments: Sequence[object], arrays: list[Array]) -> None:
        places = [i for i, each in enumerate(self._parameters) if each.kind in (InOut, Out)]
        for i in places:
            if _core.is_weak(arrays[i]) or not hasattr(arguments[i], "__dlpack__"):
                raise TypeError(f"kernel {self.name}: argument {i + 1} is written; pass an array")
        for i, j in itertools.combinations(places, 2):
            if _core.may_overlap(arrays[i], arrays[j]):
                raise ValueError(
                    f"kernel {self.name}: arguments {i + 1} and {j + 1} are both written, and may "
                    "overlap; pass an array for each"
                )

    def _dtypes_for(self, arrays: list[Array]) -> tuple[DType, ...]:
        # An integer is more often a count or an index than a value, so only floats follow arrays.
        floats = [x for x in arrays if rank_of_kind(x.dtype) == rank_of_kind(DType.float32)]
        pairs = zip(self._parameters, arrays, strict=True)
        return tuple(each.dtype or dtype_for_argument(x, floats) for each, x in pairs)


def kernel(function: Callable[..., None], /) -> Kernel:
    """Decorates a function whose parameters are annotated as `In`, `InOut`, `Out` or `Value`."""
    return Kernel(function)
