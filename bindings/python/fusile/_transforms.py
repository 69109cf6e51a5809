"""jit and vmap."""

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ParamSpec, TypeVar

from . import _core, tree
from ._array import Array
from ._flat import Flat, arrays_of, as_arrays
from ._types import Ints, Tree

__all__ = ["jit", "vmap"]

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_RUN_TIME_NUMBERS = bool, int, float


def _static_places(
    function: Callable[..., Any], numbers: Ints, names: str | Sequence[str]
) -> set[int | str]:
    """An argument that is static by its place is so by its name too, and the other way round."""
    places: set[int | str] = {numbers} if isinstance(numbers, int) else {*numbers}
    places.update([names] if isinstance(names, str) else names)
    for pair in enumerate(inspect.signature(function).parameters) if places else ():
        if places.intersection(pair):
            places.update(pair)
    return places


def jit(
    fun: Callable[_Parameters, _Result],
    /,
    *,
    static_argnums: Ints = (),
    static_argnames: str | Sequence[str] = (),
    max_signatures: int = 64,
) -> Callable[_Parameters, _Result]:
    """Traces `fun` once for each signature, and from then on replays its plan.

    What it captures is frozen at the trace. A number is a run-time argument unless it is static.
    """
    static = _static_places(fun, static_argnums, static_argnames)

    @functools.lru_cache(max_signatures)
    def plans_for(*outline: Hashable) -> _core.Jitted:
        return _core.Jitted(max_signatures)

    def run(function: Callable[..., Any], arguments: Tree, settings: Any) -> Any:
        leaves, structure = tree.flatten(arguments)
        is_number = tuple([type(leaf) in _RUN_TIME_NUMBERS for leaf in leaves])
        numbers = [leaf for leaf in leaves if type(leaf) in _RUN_TIME_NUMBERS]
        arrays = [leaf for leaf in leaves if type(leaf) not in _RUN_TIME_NUMBERS]
        if not all(type(leaf) is Array for leaf in arrays):
            arrays = as_arrays(arrays)

        def trace(*traced: list[Array]) -> tuple[list[Array], tree.Structure]:
            sources = [iter(each) for each in traced]
            mixed = [next(sources[flag]) for flag in is_number]
            return arrays_of(function(*tree.unflatten(structure, mixed)))

        results, shape = plans_for(structure, is_number, settings)(trace, arrays, numbers)
        return tree.unflatten(shape, results)

    @functools.wraps(fun)
    def jitted(*args: Any, **kwargs: Any) -> Any:
        if not static and not kwargs:
            return run(fun, args, None)
        given: dict[Any, Any] = dict(enumerate(args)) | kwargs
        fixed = {place: given.pop(place) for place in [*given] if is_static(place, len(args))}

        def with_fixed(others: dict[Any, Any]) -> Any:
            every = others | fixed
            return fun(*(every[i] for i in range(len(args))), **{key: every[key] for key in kwargs})

        return run(with_fixed, (given,), tuple((*item, type(item[1])) for item in fixed.items()))

    def is_static(place: int | str, count: int) -> bool:
        return place in static or (isinstance(place, int) and place - count in static)

    return jitted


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
            return fun(*positional, **named)

        flat = Flat(
            of_batches, *(x for x, axis in zip(leaves, axes, strict=True) if axis is not None)
        )

        def with_axes(batches: list[Array]) -> tuple[list[Array], list[int | None]]:
            results = flat(batches)
            return results, _axes_by_leaf("out_axes", out_axes, flat.as_result(results))

        return flat.as_result(
            _core.vmap(with_axes, flat.arrays, [a for a in axes if a is not None])
        )

    return mapped
