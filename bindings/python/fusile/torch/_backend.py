"""The back end of `torch.compile`. AOTAutograd makes its graphs functional, and differentiates."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from ._decompositions import decompositions
from ._lowerings.attention import drop_attention_statistics
from ._partition import partitioned


def _compile(module: fx.GraphModule, _examples: Sequence[Any]) -> Callable[[list[Any]], Any]:
    forward = partitioned(module).forward

    def run(arguments: list[Any]) -> Any:
        results = forward(*arguments)
        arguments.clear()
        return results

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _split_passes(joint: fx.GraphModule, *arguments: Any, **options: Any) -> Any:
    drop_attention_statistics(joint.graph)
    joint.recompile()
    return min_cut_rematerialization_partition(joint, *arguments, **options)


def backend(module: fx.GraphModule, examples: Sequence[Any]) -> Any:
    """What the name "fusile" stands for, once the package is installed."""
    compiler = aot_autograd(
        fw_compiler=_compile, partition_fn=_split_passes, decompositions=decompositions()
    )
    return compiler(module, examples)
