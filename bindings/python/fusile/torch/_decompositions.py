"""The ops that PyTorch rewrites in terms of others, before Fusile sees them."""

import functools
from typing import Any

from torch._decomp import core_aten_decompositions, get_decompositions

from ._lowerings import LOWERINGS
from ._lowerings.table import aten

# Beyond those that lead to Core ATen.
_FURTHER = """
    _addmm_activation _batch_norm_no_update _batch_norm_with_update
    _batch_norm_with_update_functional _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training addmv batch_norm_backward dist narrow_copy
    native_batch_norm permute_copy tril_indices triu_indices unbind_copy upsample_bicubic2d
    upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d
    upsample_trilinear3d view_copy
"""


@functools.cache
def decompositions() -> dict[Any, Any]:
    further = get_decompositions([getattr(aten, name) for name in _FURTHER.split()])
    table = {**core_aten_decompositions(), **further}
    return {op: rule for op, rule in table.items() if op not in LOWERINGS}
