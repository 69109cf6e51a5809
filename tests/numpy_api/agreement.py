"""Holds a result to NumPy's: in its containers, classes, shapes, dtypes and values."""

import numpy

import fusile as fu
import fusile.numpy as np


def assert_agrees(found, expected, epsilons=200):
    if isinstance(expected, tuple | list):
        assert isinstance(found, tuple | list) and len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_agrees(*pair, epsilons)
        return
    if not isinstance(expected, numpy.ndarray | numpy.generic | float):
        assert found == expected
        return
    if isinstance(expected, numpy.ndarray) and expected.ndim > 0:
        assert type(found) is np.ndarray
    if isinstance(found, fu.Array) and not isinstance(expected, float):
        assert found.dtype == expected.dtype
    found, expected = numpy.asarray(found), numpy.asarray(expected)
    assert found.shape == expected.shape
    if expected.dtype.kind in "fc":
        limit = min(epsilons * numpy.finfo(expected.dtype).eps, 0.004)
        size = numpy.abs(expected[numpy.isfinite(expected)]).max(initial=0)
        numpy.testing.assert_allclose(found, expected, rtol=limit, atol=limit * min(size, 10))
    else:
        numpy.testing.assert_array_equal(found, expected)
