import copy
import ctypes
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
    back[0, 0] = 1
    assert source[0, 0] == 1


def test_each_side_sees_the_others_writes():
    source = np.zeros((2, 3), np.float32)
    own = fu.zeros((2, 3))
    for x, export in (fu.from_dlpack(source[:, ::-1]), source[:, ::-1]), (own, np.asarray(own)):
        column = x[:, 1]
        x[0] += 1
        export[1, 1] = 5
        column *= 2
        x[fu.asarray([1]), 2] = 7
        assert x.tolist() == export.tolist() == [[1, 2, 1], [0, 10, 7]]
    np.from_dlpack(own.T)[0, 1] = 9
    assert own[1, 0] == 9


@pytest.mark.parametrize("size", [4, 1 << 18])
def test_an_op_takes_the_values_of_its_moment(size):
    source = np.ones(size, np.float32)
    own = fu.ones(size)
    for x, memory in (fu.from_dlpack(source), source), (own, np.asarray(own)):
        results = [
            x * 2 - 1,
            +x,
            x[::2] + fu.zeros((3, 1)),
            fu.max(x),
            x[fu.asarray([1])],
            fu.asarray(x, copy=True),
            copy.deepcopy(x),
            fu.jit(lambda x: +x)(x),
            fu.vmap(lambda x: x)(x),
            fu.grad(lambda x: fu.sum(x * x) / 2)(x),
        ]
        memory[:] = 0
        assert all(fu.all(each == 1) for each in results)


def test_a_copy_is_apart_from_later_exports():
    x = fu.arange(3) * 1
    fu.eval(x)
    copied, later = copy.deepcopy(x), x + 0
    np.from_dlpack(x)[:] = 0
    assert (x.tolist(), copied.tolist(), later.tolist()) == ([0, 0, 0], [0, 1, 2], [0, 1, 2])


def test_reading_shared_memory_copies_no_more_than_the_op_needs():
    table = fu.from_dlpack(np.ones((1 << 12, 256), np.float32))
    fu.reset_stats()
    live = fu.stats().live_bytes
    table[7] += 1
    fu.eval(table[fu.asarray([1, 2])], fu.sum(table, axis=0), fu.jit(fu.max)(table))
    assert fu.stats().peak_bytes - live < table.nbytes // 4


def test_memory_that_is_read_only_stays_so():
    source = np.zeros(2)
    source.flags.writeable = False
    x = fu.from_dlpack(source)
    with pytest.raises(ValueError, match="read-only"):
        x += 1
    assert not np.asarray(x).flags.writeable
    assert not np.from_dlpack(x).flags.writeable


def flags_of(capsule):
    pointer_in = ctypes.pythonapi.PyCapsule_GetPointer
    pointer_in.restype, pointer_in.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
    return ctypes.c_uint64.from_address(pointer_in(capsule, b"dltensor_versioned") + 24).value


def test_an_export_says_when_it_is_a_copy():
    for copies in None, False, True:
        found, expected = (
            flags_of(x.__dlpack__(max_version=(1, 0), copy=copies))
            for x in (fu.ones(2), np.ones(2))
        )
        assert found == expected == (2 if copies else 0)


def test_the_producer_is_asked_for_the_device():
    class OnAnotherDevice:
        def __dlpack_device__(self):
            return 10, 0

        def __dlpack__(self, *, dl_device=None, max_version=None, **others):
            assert dl_device == (1, 0)
            return np.arange(3).__dlpack__(max_version=max_version)

    assert fu.from_dlpack(OnAnotherDevice(), device="cpu").tolist() == [0, 1, 2]


def test_memory_that_is_not_aligned_is_copied():
    class Producer:
        def __init__(self, source):
            self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__

    source = np.frombuffer(bytearray(17), np.float64, offset=1)
    source[:] = 0.1, 0.2
    for given in source, Producer(source):
        for convert in fu.asarray, fu.from_dlpack:
            assert convert(given, copy=True).tolist() == [0.1, 0.2]
            with pytest.raises(ValueError, match="multiple of 8"):
                convert(given, copy=False)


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
    watch, x = weakref.ref(source), fu.from_dlpack(source)[1:]
    del source
    exported, doubled = np.from_dlpack(x), np.from_dlpack(x * 2)
    del x
    gc.collect()
    assert watch() is not None
    assert exported.tolist() == [1, 2]
    del exported
    gc.collect()
    assert watch() is None
    assert doubled.tolist() == [2, 4]


def test_other_devices_reach_numpy_by_a_copy(device):
    x = fu.arange(3)
    assert np.from_dlpack(x, device="cpu").tolist() == np.asarray(x).tolist() == [0, 1, 2]
    if device.name != "cpu":
        with pytest.raises(BufferError, match="copy"):
            np.from_dlpack(x, device="cpu", copy=False)
