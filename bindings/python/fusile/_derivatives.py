"""Derivatives, with JAX's signatures."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

from . import _core, tree
from ._core import Array
from ._flat import Flat, arrays_like, arrays_of
from ._types import Ints, Tree

__all__ = [
    "checkpoint", "custom_jvp", "custom_vjp", "custom_vmap", "detach", "grad", "hessian",
    "jacobian", "jvp", "value_and_grad", "vjp",
]  # fmt: skip

_Function = Callable[..., Any]
_MODES = "automatic", "forward", "reverse"


def _of_chosen(fun: _Function, argnums: Ints, args: Sequence[Any], kwargs: dict[str, Any]) -> Flat:
    """`fun` of one tree: the chosen argument, or the tuple of them."""
    places = [argnums] if isinstance(argnums, int) else argnums
    if not all(-len(args) <= place < len(args) for place in places):
        raise TypeError(f"argnums is {argnums}, and {len(args)} arguments were given")

    def function(chosen: Tree) -> Any:
        every = list(args)
        for place, value in zip(
            places, [chosen] if isinstance(argnums, int) else chosen, strict=True
        ):
            every[place] = value
        return fun(*every, **kwargs)

    is_one = isinstance(argnums, int)
    chosen = args[places[0]] if is_one else tuple(args[place] for place in places)
    others = [x for i, x in enumerate(args) if i not in places and i - len(args) not in places]
    return Flat(function, chosen, others=(others, kwargs))


def _checked(op: str, fun: _Function, has_aux: bool, is_scalar: bool = False) -> _Function:
    def function(*args: Any, **kwargs: Any) -> Any:
        result = fun(*args, **kwargs)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(f"{op}: with has_aux the function must return a pair")
        if is_scalar and not tree.is_leaf(tree.flatten(result[0] if has_aux else result)[1]):
            raise TypeError(
                f"{op}: the function must return one array; pass has_aux if it has more"
            )
        return result

    return function


def value_and_grad(fun: _Function, argnums: Ints = 0, has_aux: bool = False) -> _Function:
    """Gives `value, gradient`, or `(value, aux), gradient`."""

    @functools.wraps(fun)
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        flat = _of_chosen(_checked("grad", fun, has_aux, is_scalar=True), argnums, args, kwargs)
        results, gradients = _core.value_and_grad(flat.with_effects, flat.arrays)
        return flat.as_result(flat.apply_effects("grad", results)), flat.as_arguments(gradients)[0]

    return both


def grad(fun: _Function, argnums: Ints = 0, has_aux: bool = False) -> _Function:
    """Gives `gradient`, or `gradient, aux`."""
    both = value_and_grad(fun, argnums, has_aux)

    @functools.wraps(fun)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        result, found = both(*args, **kwargs)
        return (found, result[1]) if has_aux else found

    return gradient


def jvp(
    fun: _Function, primals: Sequence[Tree], tangents: Sequence[Tree], has_aux: bool = False
) -> tuple[Any, ...]:
    """Gives `result, tangent`, or `result, tangent, aux`."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: the primals and the tangents are tuples, with one for each argument")
    flat = Flat(_checked("jvp", fun, has_aux), *primals)
    given = arrays_like(tuple(tangents), flat.arguments, "jvp: the primals and their tangents")
    results, derivatives = _core.jvp(flat.with_effects, flat.arrays, given)
    result, tangent = map(flat.as_result, (flat.apply_effects("jvp", results), derivatives))
    return (result[0], tangent[0], result[1]) if has_aux else (result, tangent)


def vjp(fun: _Function, *primals: Tree, has_aux: bool = False) -> tuple[Any, ...]:
    """Gives `result, pull_back`, or `result, pull_back, aux`. That gives a tuple of cotangents."""
    flat = Flat(_checked("vjp", fun, has_aux), *primals)
    results, flat_vjp = _core.vjp(flat.with_effects, flat.arrays)
    whole = flat.as_result(flat.apply_effects("vjp", results))
    arguments = flat.arguments
    structure = tree.flatten(whole[0] if has_aux else whole)[1]

    def pull_back(cotangent: Tree) -> Any:
        given = arrays_like(cotangent, structure, "vjp: the result and its cotangent")
        others = [_core.call("zeros_like", x) for x in results[len(given) :]]
        return tree.unflatten(arguments, flat_vjp(given + others))

    return (whole[0], pull_back, whole[1]) if has_aux else (whole, pull_back)


def _repeat_for_effects(op: str, flat: Flat) -> None:
    """For a transform whose results have no place for them. The rest is never computed."""
    if flat.effect_count or flat.rearranged is not None:
        flat.apply_effects(op, flat.with_effects([*map(_core.copy, flat.arrays)]))


def jacobian(
    fun: _Function,
    argnums: Ints = 0,
    *,
    mode: Literal["automatic", "forward", "reverse"] = "automatic",
) -> _Function:
    """For each result, the derivatives by each argument, with the result's axes first."""
    if mode not in _MODES:
        raise ValueError(f"jacobian: there is no mode '{mode}'; use one of {', '.join(_MODES)}")

    @functools.wraps(fun)
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        flat = _of_chosen(fun, argnums, args, kwargs)
        blocks = _core.jacobian(flat, flat.arrays, _MODES.index(mode))
        _repeat_for_effects("jacobian", flat)
        rows = range(0, len(blocks), len(flat.arrays))
        return flat.as_result([flat.as_arguments(blocks[row:])[0] for row in rows])

    return derivatives


def hessian(fun: _Function, argnums: Ints = 0) -> _Function:
    return jacobian(jacobian(fun, argnums, mode="reverse"), argnums, mode="forward")


def detach(arrays: Tree) -> Tree:
    """The same values, which derivatives take for constants."""
    leaves, structure = arrays_of(arrays)
    return tree.unflatten(structure, map(_core.detach, leaves))


def checkpoint(fun: _Function) -> _Function:
    """Reverse mode keeps only the arguments of `fun`, and computes the rest again."""

    @functools.wraps(fun)
    def forgetful(*args: Any, **kwargs: Any) -> Any:
        flat = Flat(lambda: fun(*args, **kwargs), others=(args, kwargs))
        return flat.as_result(flat.apply_effects("checkpoint", _core.checkpoint(flat.with_effects)))

    return forgetful


class _Structures:
    """All that a rule needs of its function's call. The library keeps rules, and so no arrays."""

    arguments: tree.Structure = None
    result: tree.Structure = None


def _run_rule(op: str, rule: _Function, structures: _Structures, *lists: list[Array]) -> Any:
    flat = Flat(lambda: rule(structures, *lists))
    results = flat.apply_effects(op, flat.with_effects([]))
    return flat.as_result(results)


def _with_rule(fun: _Function, kind: str, flat_rule: _Function) -> _Function:
    @functools.wraps(fun)
    def ruled(*args: Any) -> Any:
        flat, structures = Flat(fun, *args), _Structures()

        rule = functools.partial(_run_rule, f"custom_{kind}", flat_rule, structures)
        results = _core.call_with_rules(flat, flat.arrays, **{kind: rule})
        structures.arguments, structures.result = flat.arguments, flat.result
        _repeat_for_effects(f"custom_{kind}", flat)
        return flat.as_result(results)

    return ruled


def custom_vjp(fun: _Function, rule: _Function) -> _Function:
    """`rule(*arguments, result, cotangent)` gives a tuple of cotangents; None stands for zeros."""

    def flat_rule(call: _Structures, x: list[Array], *results: list[Array]) -> list[Array | None]:
        arguments = tree.unflatten(call.arguments, x)
        found = rule(*arguments, *(tree.unflatten(call.result, each) for each in results))
        each = found if len(arguments) > 1 or isinstance(found, tuple) else [found]
        return [
            leaf
            for argument, its in zip(arguments, each, strict=True)
            for leaf in ([None] * len(tree.leaves(argument)) if its is None else tree.leaves(its))
        ]

    return _with_rule(fun, "vjp", flat_rule)


def custom_jvp(fun: _Function, rule: _Function) -> _Function:
    """`rule(*arguments, result, *tangents)` gives the result's tangent."""

    def flat_rule(call: _Structures, x: list[Array], y: list[Array], dx: list[Array]) -> list[Any]:
        arguments, tangents = (tree.unflatten(call.arguments, each) for each in (x, dx))
        return tree.leaves(rule(*arguments, tree.unflatten(call.result, y), *tangents))

    return _with_rule(fun, "jvp", flat_rule)


def custom_vmap(fun: _Function, rule: _Function) -> _Function:
    """`vmap` calls `rule`, whose arguments and results all have the batch as their first axis."""
    return _with_rule(
        fun, "vmap", lambda call, x: tree.leaves(rule(*tree.unflatten(call.arguments, x)))
    )
