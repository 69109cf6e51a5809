"""`numpy.lib`."""

from .._array import missing_name
from . import stride_tricks as stride_tricks

__getattr__ = missing_name("lib")
