"""Arguments that are not Fusile's own, nor Python's."""

import operator
import os

import numpy as np

from ._creation import asarray
from ._dtypes import as_dtype


def convert(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.dtype | type):
        return as_dtype(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, range):
        return list(value)
    if hasattr(value, "__array__") or hasattr(value, "__dlpack__"):
        return asarray(value)
    if hasattr(value, "__index__"):
        return operator.index(value)
    raise TypeError(f"a {type(value).__name__} is not an array, a number or an option")
