"""Fusile as an array API namespace. Ops are recorded, and run fused when a result is read."""

import math as _math
from pathlib import Path as _Path

import numpy as _numpy

from . import _core, _foreign, _methods, _notebooks
from . import dist as dist
from . import fft as fft
from . import lang as lang
from . import linalg as linalg
from . import nn as nn
from . import onnx as onnx
from . import random as random
from . import sparse as sparse
from . import tree as tree
from ._autotune import *
from ._control_flow import *
from ._core import Array as Array
from ._creation import *
from ._derivatives import *
from ._dtypes import *
from ._elementwise import *
from ._exchange import *
from ._files import *
from ._graph import *
from ._indexing import *
from ._info import __array_namespace_info__ as __array_namespace_info__
from ._lambdas import *
from ._manipulation import *
from ._ops import *
from ._products import *
from ._reductions import *
from ._reports import *
from ._runtime import *
from ._sorting import *
from ._transforms import *

__version__ = _core.version()
__array_api_version__ = "2025.12"

e = _math.e
inf = _math.inf
nan = _math.nan
pi = _math.pi
newaxis = None

_methods.install()
_notebooks.install()
_core.install(_foreign.convert, _numpy.generic, f"{_Path(__file__).parent}/")
