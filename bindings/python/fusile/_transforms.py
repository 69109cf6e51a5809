"""jit and vmap."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import numbers
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ParamSpec, TypeVar

from . import _core, tree
from ._containers import Snapshot
from ._core import Array
from ._exchange import taken_from_numpy
from ._flat import NUMBERS, Flat, as_arrays, structure_of, write_back_foreign
from ._free_variables import FreeVariables
from ._types import Ints, Tree

__all__ = ["jit", "vmap"]

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_EXACT_TYPES = frozenset([bool, int, str, type(None)])
# The results, their structure, and what to call with the older storages that the trace reached.
_Traced = tuple[list[Array], Any, Callable[[set[int]], None]]
# Of each function that `jit` has returned. An attribute would pass to functions that wrap it.
_STATIC_PLACES = weakref.WeakKeyDictionary[Callable[..., Any], set[int | str]]()


def _static_places(
    function: Callable[..., Any], positions: Ints, names: str | Sequence[str]
) -> set[int | str]:
    """An argument that is static by its place is so by its name too, and the other way round."""
    places: set[int | str] = {positions} if isinstance(positions, int) else {*positions}
    places.update([names] if isinstance(names, str) else names)
    for pair in enumerate(inspect.signature(function).parameters) if places else ():
        if places.intersection(pair):
            places.update(pair)
    return places


def _exactly(value: Any) -> Any:
    """A key that tells apart what `==` does not: 1 from 1.0, and 0.0 from -0.0, at any depth."""
    if type(value) in _EXACT_TYPES:
        return type(value), value
    if isinstance(value, tuple | frozenset):
        return type(value), tuple(map(_exactly, value))
    if isinstance(value, numbers.Number):
        return type(value), repr(value)
    if dataclasses.is_dataclass(value) and type(value).__eq__ is not object.__eq__:
        compared = [field.name for field in dataclasses.fields(value) if field.compare]
        return type(value), value, tuple(_exactly(getattr(value, name)) for name in compared)
    return type(value), value


class _Plans:
    """For one structure of the arguments, with the variables that their traces have read."""

    def __init__(self, max_signatures: int) -> None:
        self.max_signatures = max_signatures
        self.call, self.variables = _core.Jitted(max_signatures), FreeVariables(is_first=True)

    def current(self) -> _Plans:
        """They are dropped if one of those variables has changed."""
        if self.variables.watched and self.variables.have_changed():
            self.call = _core.Jitted(self.max_signatures)
            self.variables = FreeVariables(is_first=False)
        return self


def _places_given(static: set[int | str], count: int, *names: str) -> list[int | str]:
    """Those of the static arguments that a call has, with `count` given by position."""
    positions = [place for place in range(count) if static & {place, place - count}]
    return [*positions, *(name for name in names if name in static)]


def _without_static(
    fun: Callable[..., Any], places: list[int | str], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], tuple[Any, ...], Hashable]:
    """A function of the other arguments, those arguments, and a key for the static ones."""
    given: dict[Any, Any] = dict(enumerate(args)) | kwargs
    fixed = {place: given.pop(place) for place in places}

    def with_fixed(*others: Any) -> Any:
        every = dict(zip(given, others, strict=True)) | fixed
        return fun(*(every[i] for i in range(len(args))), **{key: every[key] for key in kwargs})

    settings = len(args), tuple(kwargs), *map(_exactly, fixed.values())
    return with_fixed, tuple(given.values()), settings


def _numbers_or(leaves: list[Any], arrays: list[Array]) -> list[Any]:
    return [x if type(x) in NUMBERS else y for x, y in zip(leaves, arrays, strict=True)]


def _trace(
    function: Callable[..., Any],
    structure: tree.Structure,
    stand_ins: list[Array],
    watch: Callable[[set[int]], None],
) -> _Traced:
    given = tree.unflatten(structure, stand_ins)
    snapshot = Snapshot(given)
    taken = set[int]()
    token = taken_from_numpy.set(taken)
    try:
        results, shape = tree.flatten(function(*given))
    finally:
        taken_from_numpy.reset(token)
    rearranged, new_leaves = snapshot.rearrangement()
    arrays = as_arrays(results + new_leaves, beside=stand_ins)
    return arrays, (shape, len(results), rearranged), lambda reached: watch(reached | taken)


def jit(
    fun: Callable[_Parameters, _Result],
    /,
    *,
    static_argnums: Ints = (),
    static_argnames: str | Sequence[str] = (),
    max_signatures: int = 64,
) -> Callable[_Parameters, _Result]:
    """Traces `fun` once for each signature, and from then on replays its plan.

    It has the effects of `fun` on arrays. A number is a run-time argument unless it is static.
    """
    static = _static_places(fun, static_argnums, static_argnames)

    @functools.lru_cache(max_signatures)
    def plans_for(*outline: Hashable) -> _Plans:
        return _Plans(max_signatures)

    def run(function: Callable[..., Any], arguments: Tree, settings: Any) -> Any:
        leaves, structure = tree.flatten(arguments)

        def trace(stand_ins: list[Array]) -> _Traced:
            def watch(reached: set[int]) -> None:
                plans.variables.watch([fun, settings], reached)

            return _trace(function, structure, stand_ins, watch)

        plans = plans_for(structure, settings).current()
        outcome = plans.call(trace, leaves)
        if outcome is None:
            arrays = as_arrays(leaves)
            if (own := structure_of(arrays, leaves, structure)) is not structure:
                structure, plans = own, plans_for(own, settings).current()
            outcome = plans.call(trace, _numbers_or(leaves, arrays))
            assert outcome is not None
            write_back_foreign(leaves, arrays)
        results, (shape, count, rearranged) = outcome
        if rearranged is not None:
            rearranged.apply_to_originals("jit", arguments, results[count:])
        return tree.unflatten(shape, results)

    @functools.wraps(fun)
    def jitted(*args: Any, **kwargs: Any) -> Any:
        if not static and not kwargs:
            return run(fun, args, None)
        return run(*_without_static(fun, static_places(len(args), *kwargs), args, kwargs))

    static_places = functools.lru_cache(max_signatures)(functools.partial(_places_given, static))
    _STATIC_PLACES[jitted] = static
    return jitted


def _is_jitted(function: object) -> bool:
    return inspect.isfunction(function) and function in _STATIC_PLACES


def explain_call(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], source: bool
) -> str:
    """The kernels of a call of a `jit` function. Any other function is taken as if it were one."""
    if inspect.ismethod(function) and _is_jitted(function.__func__):
        args = function.__self__, *args
        function = function.__func__
    places: list[int | str] = []
    if _is_jitted(function):
        places = _places_given(_STATIC_PLACES[function], len(args), *kwargs)
        function = vars(function)["__wrapped__"]
    function, arguments, _ = _without_static(function, places, args, kwargs)
    leaves, structure = tree.flatten(arguments)
    return _core.Jitted(1).explain(
        lambda stand_ins: _trace(function, structure, stand_ins, lambda _: None),
        _numbers_or(leaves, as_arrays(leaves)),
        source,
    )


def _axes_by_leaf(name: str, axes: Tree, given: Tree) -> list[int | None]:
    """`axes` has the structure of `given`, or ends sooner."""
    if axes is None or isinstance(axes, int):
        return [axes] * len(tree.leaves(given))
    if isinstance(axes, dict) and isinstance(given, dict) and axes.keys() == given.keys():
        return [
            axis
            for key in tree.sorted_keys(given)
            for axis in _axes_by_leaf(name, axes[key], given[key])
        ]
    if (
        isinstance(axes, tuple | list)
        and isinstance(given, tuple | list)
        and len(axes) == len(given)
    ):
        return [
            axis for pair in zip(axes, given, strict=True) for axis in _axes_by_leaf(name, *pair)
        ]
    raise ValueError(f"vmap: {name} has {axes!r} where the values have another structure")


def vmap(fun: Callable[..., Any], in_axes: Tree = 0, out_axes: Tree = 0) -> Callable[..., Any]:
    """Does what `fun` does to each position of an axis. Keywords are mapped over axis 0."""

    @functools.wraps(fun)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree.flatten((args, kwargs))
        axes = _axes_by_leaf("in_axes", (in_axes, 0), (args, kwargs))

        def of_batches(*batches: Array) -> Any:
            given = iter(batches)
            mixed = [
                x if axis is None else next(given) for x, axis in zip(leaves, axes, strict=True)
            ]
            positional, named = tree.unflatten(structure, mixed)
            each = in_axes if isinstance(in_axes, tuple | list) else [in_axes] * len(args)
            shared = Snapshot([x for x, axis in zip(positional, each, strict=True) if axis is None])
            result = fun(*positional, **named)
            shared.require_unchanged("vmap: the function", "the arguments that are not mapped")
            return result

        flat = Flat(
            of_batches, *(x for x, axis in zip(leaves, axes, strict=True) if axis is not None)
        )

        mapped_axes = [axis for axis in axes if axis is not None]

        def with_axes(batches: list[Array]) -> tuple[list[Array], list[int | None]]:
            results = flat(batches)
            wanted = _axes_by_leaf("out_axes", out_axes, flat.as_result(results))
            for write in flat.writes:
                if write.place is None:
                    raise ValueError(
                        "vmap: every position would write to the same array, which is not mapped; "
                        "map over it, or write to a copy"
                    )
                results.append(write.values)
                wanted.append(mapped_axes[write.place])
            return results, wanted

        results = _core.vmap(with_axes, flat.arrays, mapped_axes)
        return flat.as_result(flat.apply_effects("vmap", results))

    return mapped
