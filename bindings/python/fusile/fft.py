"""The array API's Fourier transforms, which run on every device."""

from ._ops import fft as _ops
from ._ops.fft import *

__all__ = _ops.__all__
