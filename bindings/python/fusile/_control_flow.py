"""Branches and loops that stay inside a traced function."""

from collections.abc import Callable
from typing import Any

from . import _core, tree
from ._creation import arange, asarray
from ._flat import Flat, arrays_of
from ._types import Operand, Tree

__all__ = ["cond", "scan", "while_loop"]


def cond(
    pred: Operand, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Tree
) -> Any:
    """Only the chosen branch runs. Both must give the same structure, shapes and dtypes."""
    first, second = Flat(lambda: true_fun(*operands)), Flat(lambda: false_fun(*operands))
    results = _core.cond(asarray(pred), first, second)
    tree.leaves_like(second.as_result(results), first.result, "cond: the branches' results")
    return first.as_result(results)


def _next_state(op: str, state: Tree, following: Tree) -> Tree:
    tree.leaves_like(following, tree.flatten(state)[1], f"{op}: the state and the next")
    return following


def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Tree
) -> Any:
    """It has forward derivatives, but no reverse ones."""
    body = Flat(lambda state: _next_state("while_loop", state, body_fun(state)), init_val)
    return body.as_arguments(_core.while_loop(Flat(cond_fun, init_val), body, body.arrays))[0]


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Tree,
    xs: Tree = None,
    length: int | None = None,
    reverse: bool = False,
    *,
    checkpoint: bool = False,
) -> tuple[Any, Any]:
    """`state, y = f(state, x)` along the first axis of `xs`. Gives the last state and the `y`s."""
    leaves = arrays_of((init, xs))[0]
    steps = None if length is None else arange(length, device=leaves[0].device if leaves else None)

    def step(state: Tree, x: Tree, _number: object) -> tuple[Any, Any]:
        following, y = f(state, x)
        return _next_state("scan", state, following), y

    body = Flat(step, init, xs, steps)
    carried = len(tree.leaves(init))
    state, ys = body.as_result(
        _core.scan(body, body.arrays[:carried], body.arrays[carried:], reverse, checkpoint)
    )
    return state, ys
