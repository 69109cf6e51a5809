import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusile as fu


def address(array):
    return array.__array_interface__["data"][0]


@pytest.mark.parametrize("dtype", "?bhilBHILefdFD")
def test_memory_is_shared_both_ways(dtype):
    source = np.arange(6).reshape(2, 3).astype(dtype)
    back = np.from_dlpack(fu.from_dlpack(source))
    assert_array_equal(back, source, strict=True)
    assert address(back) == address(source) == address(np.asarray(fu.asarray(source, copy=False)))
    assert not back.flags.writeable


def test_views_of_any_strides():
    source = np.arange(24.0).reshape(4, 6)
    for view in (
        source[::-1, ::2],
        source.T,
        source[1, 2, ...],
        source[:0],
        np.broadcast_to(source[0], (2, 6)),
    ):
        assert_array_equal(fu.from_dlpack(view), view, strict=True)
    assert_array_equal(np.from_dlpack(fu.flip(fu.asarray(source))), np.flip(source))


def test_copies_are_apart():
    source = np.zeros(3)
    x = fu.from_dlpack(source, copy=True)
    source += 1
    np.from_dlpack(x, copy=True)[0] = 5
    np.array(x)[1] = 5
    assert x.tolist() == [0, 0, 0]


def test_each_side_keeps_the_others_memory_for_as_long_as_it_needs():
    source = np.arange(3.0)
    watch, x = weakref.ref(source), fu.from_dlpack(source) * 2
    del source
    assert watch() is not None
    exported = np.from_dlpack(x)
    x[0] = 7
    fu.eval(x)
    del x
    gc.collect()
    assert watch() is None
    assert exported.tolist() == [0, 2, 4]


def test_other_devices_reach_numpy_by_a_copy(device):
    x = fu.arange(3)
    assert np.from_dlpack(x, device="cpu").tolist() == np.asarray(x).tolist() == [0, 1, 2]
    if device.name != "cpu":
        with pytest.raises(BufferError, match="copy"):
            np.from_dlpack(x, device="cpu", copy=False)
