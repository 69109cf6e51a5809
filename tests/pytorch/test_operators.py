"""PyTorch's own samples of its ops, the OpInfo entries, against eager PyTorch.

FUSILE_TEST_SAMPLES sets how many of each entry's samples run.
"""

import collections
import os
import warnings

import pytest
import torch
from torch._functorch.aot_autograd import aot_function
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from fusile.torch import FallbackWarning, _backend, _partition
from fusile.torch._decompositions import decompositions

SAMPLES = int(os.environ.get("FUSILE_TEST_SAMPLES", "3"))
ENTRIES = [op for op in op_db if torch.float32 in op.supported_dtypes("cpu")]
OUTCOMES = {}


def compiled(function, compile_graph=_backend._compile):
    """The back end without Dynamo, which would leave some of these calls to PyTorch unseen."""
    return aot_function(
        function,
        compile_graph,
        partition_fn=_backend._split_passes,
        decompositions=decompositions(),
    )


def as_function(op, sample):
    """Gives a function from tensors to tensors, and its arguments."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))

    def function(*tensors):
        given = iter(tensors)
        replaced = [next(given) if torch.is_tensor(x) else x for x in leaves]
        first, args, kwargs = tree_unflatten(replaced, structure)
        return list(filter(torch.is_tensor, tree_leaves(op.op(first, *args, **kwargs))))

    return function, list(filter(torch.is_tensor, leaves))


def with_gradients(function, tensors):
    results = function(*tensors)
    ends = [y for y in results if y.requires_grad]
    if not ends:
        return list(results)
    generator = torch.Generator().manual_seed(0)
    slopes = [torch.randn(y.shape, dtype=y.dtype, generator=generator) for y in ends]
    starts = [x for x in tensors if x.requires_grad]
    return [*results, *torch.autograd.grad(ends, starts, slopes, materialize_grads=True)]


def assert_close(found, expected):
    """To a share of the tensor's largest element, since sums may be in another order."""
    for x, y in zip(found, expected, strict=True):
        if not (y.is_floating_point() or y.is_complex()) or y.layout != torch.strided:
            torch.testing.assert_close(x, y)
            continue
        sizes = y.detach().to(torch.complex128).abs().nan_to_num(0, 0, 0).flatten()
        share = 2e-5 if y.dtype.itemsize > 2 else 4 * torch.finfo(y.dtype).eps
        bound = share * max([1, *sizes.topk(min(1, len(sizes))).values.tolist()])
        torch.testing.assert_close(x, y, rtol=0, atol=bound, equal_nan=True)


def compare(op, function, tensors, compile_graph):
    expected = with_gradients(function, tensors)
    state = torch.get_rng_state()
    _partition._reported.clear()
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = with_gradients(compiled(function, compile_graph), tensors)
    assert [(x.shape, x.dtype) for x in found] == [(x.shape, x.dtype) for x in expected]
    # test_backend.py looks at what is drawn.
    if not torch.equal(torch.get_rng_state(), state) or "empty" in op.name:
        return "no fixed values"
    # PyTorch leaves open which of equal elements these choose, and integers have many.
    has_ties = op.name in ("topk", "kthvalue", "mode") and not tensors[0].is_floating_point()
    assert_close(*((found[:1], expected[:1]) if has_ties else (found, expected)))
    return "falls back" if any(x.category is FallbackWarning for x in caught) else "matches"


def outcome_of(op, sample):
    function, tensors = as_function(op, sample)
    try:
        return compare(op, function, tensors, _backend._compile)
    except Exception:
        # With no back end at all, tracing fails too where a size depends on values.
        try:
            compare(op, function, tensors, lambda module, _: module)
        except Exception:
            return "not traced"
        raise


def outcomes_of(op, dtype, requires_grad=False):
    samples = list(op.sample_inputs("cpu", dtype, requires_grad=requires_grad))
    chosen = samples[:: -max(1, len(samples) // SAMPLES)][:SAMPLES]
    return {outcome_of(op, sample) for sample in chosen}


def each(entries):
    return pytest.mark.parametrize("op", entries, ids=lambda op: op.formatted_name)


@each(ENTRIES)
def test_float32(op):
    OUTCOMES[op.formatted_name] = max(outcomes_of(op, torch.float32), key=lambda x: x != "matches")


def test_85_in_100_match_without_a_fallback():
    for op in ENTRIES:
        if op.formatted_name not in OUTCOMES:
            test_float32(op)
    counts = collections.Counter(OUTCOMES.values())
    print(counts)
    assert counts["matches"] >= 0.85 * len(ENTRIES)


@each([op for op in ENTRIES if op.supports_autograd])
def test_gradient(op):
    outcomes_of(op, torch.float32, requires_grad=True)


@pytest.mark.parametrize("dtype", [torch.int32, torch.bool, torch.complex64], ids=str)
@each(op_db)
def test_other_dtypes(op, dtype):
    if dtype in op.supported_dtypes("cpu"):
        outcomes_of(op, dtype)
