"""NumPy's names, signatures and dtypes on Fusile's arrays: `import fusile.numpy as np`."""

# What has nothing to do with where an array lives is NumPy's own.
from numpy import (
    False_,
    True_,
    base_repr,
    binary_repr,
    bool,
    bool_,
    byte,
    cdouble,
    complex64,
    complex128,
    complexfloating,
    csingle,
    double,
    dtype,
    dtypes,
    e,
    euler_gamma,
    exceptions,
    finfo,
    float16,
    float32,
    float64,
    floating,
    format_float_positional,
    format_float_scientific,
    generic,
    get_printoptions,
    geterr,
    half,
    iinfo,
    index_exp,
    inexact,
    inf,
    int8,
    int16,
    int32,
    int64,
    int_,
    intc,
    integer,
    intp,
    isdtype,
    issubdtype,
    iterable,
    long,
    longlong,
    min_scalar_type,
    nan,
    ndindex,
    newaxis,
    number,
    pi,
    poly1d,
    printoptions,
    promote_types,
    s_,
    set_printoptions,
    short,
    signedinteger,
    single,
    testing,
    typing,
    ubyte,
    uint,
    uint8,
    uint16,
    uint32,
    uint64,
    uintc,
    uintp,
    ulong,
    ulonglong,
    unsignedinteger,
    ushort,
)  # fmt: skip
from numpy import __version__ as __version__

from .. import __array_api_version__ as __array_api_version__
from . import _array, _methods, _protocols
from . import fft as fft
from . import lib as lib
from . import linalg as linalg
from . import random as random
from ._array import ndarray as ndarray
from ._calculus import *
from ._creation import *
from ._elementwise import *
from ._functional import *
from ._grids import *
from ._host import *
from ._indexing import *
from ._info import __array_namespace_info__ as __array_namespace_info__
from ._joining import *
from ._nan import *
from ._polynomials import *
from ._products import *
from ._reductions import *
from ._shapes import *
from ._sorting import *
from ._statistics import *
from ._ufunc import ufunc as ufunc
from ._ufuncs import *

__getattr__ = _array.missing_name()

_array.name_functions(globals())
_methods.install()
_protocols.stand_in_for("numpy", globals())
_protocols.stand_in_for("numpy.fft", vars(fft))
_protocols.stand_in_for("numpy.linalg", vars(linalg))
_protocols.stand_in_for("numpy.lib.stride_tricks", vars(lib.stride_tricks))
