import pickle

import ml_dtypes
import numpy as np
import pytest

DTYPES = [*map(np.dtype, "?bhiqBHIQefd"), np.dtype(ml_dtypes.bfloat16)]
SHAPES = [(), (0,), (5,), (3, 0, 2), (4, 7), (2, 3, 5)]


def random_bits(rng, shape, dtype):
    bits = rng.integers(0, 2 if dtype == np.bool_ else 256, (*shape, dtype.itemsize), np.uint8)
    return bits.view(dtype).reshape(shape)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
def test_files_go_both_ways(run, tmp_path, version, order, byte_order):
    rng = np.random.default_rng(0)
    arrays = [random_bits(rng, shape, dtype) for dtype in DTYPES for shape in SHAPES]
    paths = [tmp_path / f"{i}.npy" for i in range(len(arrays))]
    for path, array in zip(paths, arrays, strict=True):
        stored = array.byteswap() if byte_order == ">" else array
        stored = stored.view(array.dtype.newbyteorder(byte_order)).copy(order)
        with path.open("wb") as file:
            np.lib.format.write_array(file, stored, version)

    run("npy_driver", "copy", *paths)

    for path, array in zip(paths, arrays, strict=True):
        copy = path.with_suffix(".npy.copy")
        assert np.load(copy).tobytes() == array.tobytes(), (array.dtype, array.shape)
        np.save(path, array)
        assert copy.read_bytes() == path.read_bytes()


def test_reads_the_first_of_several_arrays_in_a_file(run, tmp_path):
    with (tmp_path / "two.npy").open("wb") as file:
        np.save(file, [1, 2])
        np.save(file, [3.0])
    assert run("npy_driver", "print", tmp_path / "two.npy") == "[1 2]\f"


def saving(array):
    return lambda file: np.save(file, array)


REFUSALS = [
    ("pickled Python objects", saving(np.array([{}, None]))),
    ("structured", saving(np.zeros(2, "f4,i4"))),
    ("complex", saving(np.zeros(2, np.complex64))),
    ("strings", saving(np.array(["a"]))),
    ("dates", saving(np.zeros(2, "datetime64[s]"))),
    ("opaque bytes", saving(np.zeros(2, "V2"))),
    ("opaque bytes", saving(np.zeros(2, ml_dtypes.float8_e4m3fn))),
    ("'<f16'", saving(np.zeros(2, np.longdouble))),
    ("more than 32 axes", saving(np.zeros([1] * 33))),
    (".npz", lambda file: np.savez(file, a=[1])),
    (".npz", np.savez),
    ("pickle", lambda file: pickle.dump(np.zeros(2), file)),
    ("not a .npy file", lambda file: np.savetxt(file, [1, 2])),
]


@pytest.mark.parametrize(("cause", "write"), REFUSALS)
def test_refusals_name_the_file_and_the_cause(run, tmp_path, cause, write):
    path = tmp_path / "input"
    with path.open("wb") as file:
        write(file)
    start, _, rest = run("npy_driver", "print", path, fails=True).partition(str(path))
    assert start.startswith("FileError")
    assert cause in rest
