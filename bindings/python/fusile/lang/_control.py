"""Branches and loops that run on the device, and the variables that they change.

A body is a function, so Python's `break`, `continue` and `=` cannot seem to do what they do not.
"""

from __future__ import annotations

from collections.abc import Callable
from types import CellType
from typing import Any, Generic, NoReturn, TypeAlias, TypeVar, cast, overload

from .. import _lang
from .._core import Array, DType
from .._types import DTypeLike
from ._values import (
    Parts,
    Value,
    ValueLike,
    Vec,
    as_traced,
    as_value,
    common_dtype,
    is_integer,
    made_of,
    parts_of,
    value_of,
)

__all__ = [
    "Branch", "Variable", "break_loop", "continue_loop", "exit_kernel", "loop", "loop_while",
    "when",
]  # fmt: skip

_Held = TypeVar("_Held", bound=Parts)
_Function = TypeVar("_Function")
_Result = TypeVar("_Result")
_Body: TypeAlias = Callable[[], object]
_USE_A_VARIABLE = "to change it in a traced branch or loop, make it a fu.lang.Variable"


class Variable(Generic[_Held]):
    """An assignment to its `value` inside a branch or a loop holds for the invocations that run it.

    It holds a `Value`, a `Vec` or a matrix, and keeps the type and the dtype of the first.
    """

    __slots__ = ("_held",)

    @overload
    def __init__(self, initial: _Held, /) -> None: ...
    @overload
    def __init__(
        self: Variable[Value], initial: float | Array, dtype: DTypeLike = None, /
    ) -> None: ...
    def __init__(self, initial: Any, dtype: DTypeLike = None, /) -> None:
        is_whole = isinstance(initial, Parts) and dtype is None
        self._held: _Held = _copy_of(initial if is_whole else cast(_Held, Value(initial, dtype)))

    @property
    def value(self) -> _Held:
        return _copy_of(self._held)

    @value.setter
    def value(self, given: _Held | ValueLike) -> None:
        held = self._held
        if isinstance(held, Value | Vec):
            parts = parts_of(given, held.dtype, len(held) if isinstance(held, Vec) else None)
        elif isinstance(given, type(held)) and given.dtype is held.dtype:
            parts = given._parts
        else:
            raise TypeError(f"a Variable that holds a {held!r} is given a {given!r}")
        for own, part in zip(held._parts, parts, strict=True):
            own.assign(part)

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("a Variable is no value; use its .value")

    # Python would answer these for the object, while tracing.
    __bool__ = __eq__ = __ne__ = _refuse


def _copy_of(x: _Held) -> _Held:
    return made_of(type(x), [part.copy() for part in x._parts], x.dtype)


def _outer_variables(body: object) -> dict[str, object]:
    cells = getattr(body, "__closure__", None) or ()
    names = body.__code__.co_freevars if cells and hasattr(body, "__code__") else ()
    empty = CellType()
    return {
        name: cell.cell_contents for name, cell in zip(names, cells, strict=True) if cell != empty
    }


def _trace(body: Callable[..., object], *counter: Value) -> None:
    """The body is called once, however often it runs, so it must not bind an outer name again."""
    before = _outer_variables(body)
    try:
        body(*counter)
    except UnboundLocalError as error:
        error.add_note(f"If that is a variable from outside: {_USE_A_VARIABLE}.")
        raise
    for name, now in _outer_variables(body).items():
        if before.get(name, now) is not now:
            raise TypeError(f"'{name}' is bound again only while tracing; {_USE_A_VARIABLE}")


def _condition(x: ValueLike) -> _lang.Traced:
    return as_traced(x, DType.bool)


class _Decorator(Generic[_Function, _Result]):
    """Calls `use` on a body, and says so to those who try it in a `with` or a `for`."""

    def __init__(self, use: Callable[[_Function], _Result]) -> None:
        self._use = use

    def __call__(self, body: _Function, /) -> _Result:
        return self._use(body)

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("a traced branch or loop decorates a function: @fl.when(c), then def _():")

    __enter__ = __exit__ = __iter__ = __bool__ = _refuse


class Branch:
    """What `when` makes of a function."""

    def __init__(self, condition: ValueLike, body: _Body) -> None:
        self._when: int | None = None
        self._is_skipped, self._has_otherwise = condition is False, False
        if not isinstance(condition, bool):
            self._when = _lang.when(_condition(condition), lambda: _trace(body))
        elif condition:
            body()

    def otherwise(self, body: _Body, /) -> None:
        """Decorates the other side, which must come next."""
        if self._has_otherwise:
            raise ValueError("a branch has just one otherwise; put a further when inside it")
        self._has_otherwise = True
        if self._when is not None:
            _lang.otherwise(self._when, lambda: _trace(body))
        elif self._is_skipped:
            body()


def when(condition: ValueLike, /) -> Callable[[_Body], Branch]:
    """Decorates a function that runs where the condition holds. On a bool it is a plain `if`."""
    return _Decorator[_Body, Branch](lambda body: Branch(condition, body))


def loop(
    begin: ValueLike, end: ValueLike | None = None, step: ValueLike = 1, /, *, unroll: int = 1
) -> Callable[[Callable[[Value], object]], None]:
    """Decorates a function that runs for each counter in `range(begin, end, step)`, counting up.

    One pass of the compiled loop holds `unroll` copies of the body.
    """
    bounds = (0, begin, step) if end is None else (begin, end, step)
    dtype = common_dtype(bounds)
    if not is_integer(as_value(bounds[0], dtype)):
        raise TypeError(f"loop counts in integers, not in {dtype}; use fu.lang.loop_while")

    def trace(body: Callable[[Value], object]) -> None:
        first, last, stride = (as_traced(x, dtype) for x in bounds)
        _lang.loop(first, last, stride, unroll, lambda i: _trace(body, value_of(i, dtype)))

    return _Decorator(trace)


def loop_while(condition: Callable[[], ValueLike], /) -> Callable[[_Body], None]:
    """Decorates a function that runs for as long as `condition()` holds."""
    if not callable(condition):
        raise TypeError("the condition is computed anew for each pass; write it as lambda: x < y")
    return _Decorator[_Body, None](
        lambda body: _lang.loop_while(lambda: _condition(condition()), lambda: _trace(body))
    )


def break_loop() -> None:
    """Leaves the innermost traced loop. Tracing goes on after it."""
    _lang.break_loop()


def continue_loop() -> None:
    """Leaves the current pass of the innermost traced loop."""
    _lang.continue_loop()


def exit_kernel() -> None:
    """Ends the invocation. Python's `return` would only end the tracing of one function."""
    _lang.exit_kernel()
