"""File objects, and files of which only a part can be read. NumPy and safetensors are the peers."""

import gzip
import io
import json
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import fusile as fu

ARRAYS = {"a": np.arange(6, dtype=np.int32).reshape(2, 3), "größe": np.float32([0.5])}


def assert_loaded(loaded):
    assert {name: x.tolist() for name, x in loaded.items()} == {
        name: x.tolist() for name, x in ARRAYS.items()
    }


def contents(form):
    if form == "safetensors":
        return safetensors.numpy.save(ARRAYS, {"by": "test"})
    file = io.BytesIO()
    getattr(np, form)(file, **ARRAYS)
    return file.getvalue()


class Pipe:
    """Cannot seek, and moves a few bytes at a time."""

    def __init__(self, data=b""):
        self.data = bytes(data)

    def read(self, size):
        piece, self.data = self.data[: min(size, 7)], self.data[min(size, 7) :]
        return piece

    def write(self, data):
        self.data += data[:7]
        return len(data[:7])


def gzipped(data):
    return gzip.open(io.BytesIO(gzip.compress(data)))


@pytest.mark.parametrize("form", ["savez", "savez_compressed", "safetensors"])
@pytest.mark.parametrize("opened", [io.BytesIO, Pipe, gzipped])
def test_file_objects_load(form, opened):
    assert_loaded(fu.load(opened(contents(form))))


def test_arrays_follow_each_other_in_one_file(tmp_path):
    with (tmp_path / "two").open("wb") as file:
        fu.save(file, fu.arange(3))
        np.save(file, [1.5])
    with (tmp_path / "two").open("rb") as file:
        assert (fu.load(file).tolist(), fu.load_npy(file).tolist()) == ([0, 1, 2], [1.5])
        file.seek(0)
        assert np.load(file).tolist() == [0, 1, 2]


def test_file_objects_take_every_format(tmp_path):
    arrays = {name: fu.asarray(x) for name, x in ARRAYS.items()}
    for save in fu.save, lambda *arguments: fu.save_npz(*arguments, compress=True):
        save(pipe := Pipe(), arrays)
        assert_loaded(np.load(io.BytesIO(pipe.data)))
    with (tmp_path / "x.safetensors").open("wb") as file:
        fu.save(file, arrays)
    assert_loaded(safetensors.numpy.load_file(tmp_path / "x.safetensors"))
    fu.save_safetensors(file := io.BytesIO(), arrays, {"by": "test"})
    file.seek(0)
    assert fu.load_safetensors_metadata(file) == {"by": "test"}
    assert_loaded(fu.load_safetensors(file))


def test_a_file_objects_faults_reach_the_caller():
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > 0:
                raise ConnectionError("its own")
            return super().read(size)

        def write(self, data):
            raise ConnectionError("its own")

    with pytest.raises(ConnectionError, match="its own"):
        fu.load(Failing(contents("savez")))
    with pytest.raises(ConnectionError, match="its own"):
        fu.save(Failing(), fu.ones(2))
    with pytest.raises(fu.FileError, match="truncated"):
        fu.load(io.BytesIO(contents("safetensors")[:-1]))
    with pytest.raises(TypeError, match="text mode"):
        fu.load(io.StringIO())
    with pytest.raises(TypeError, match="neither a path nor a file"):
        fu.save(3, fu.ones(2))


def with_strings(folder):
    np.savez(folder / "x.npz", **ARRAYS, odd=np.array(["cat", "dog"]))
    return folder / "x.npz", "strings.*<U3"


def with_notes(folder):
    np.savez(folder / "x.npz", **ARRAYS)
    with zipfile.ZipFile(folder / "x.npz", "a") as archive:
        archive.writestr("odd", "some notes")
    return folder / "x.npz", "not a .npy file"


def with_fp8(folder):
    path = folder / "x.safetensors"
    safetensors.numpy.save_file(ARRAYS | {"odd": np.ones(3, ml_dtypes.float8_e8m0fnu)}, path)
    return path, "F8_E8M0"


def with_a_shard_of_fp8(folder):
    safetensors.numpy.save_file(ARRAYS, folder / "1")
    safetensors.numpy.save_file({"odd": np.ones(3, ml_dtypes.float8_e8m0fnu)}, folder / "2")
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": dict.fromkeys(ARRAYS, "1") | {"odd": "2"}}))
    return index, "F8_E8M0"


@pytest.mark.parametrize("write", [with_strings, with_notes, with_fp8, with_a_shard_of_fp8])
def test_one_member_that_cannot_be_read_leaves_the_others(tmp_path, write):
    path, dtype = write(tmp_path)
    loaded = fu.load(path)
    assert_loaded({name: loaded[name] for name in ARRAYS})
    assert "odd" in loaded
    with pytest.raises(fu.FileError, match=f"'odd.*{dtype}"):
        loaded["odd"]
    with pytest.raises(fu.FileError, match=dtype):
        fu.save(tmp_path / "copy.npz", loaded)
    del loaded["odd"]
    fu.save(tmp_path / "copy.npz", loaded)
    assert_loaded(np.load(tmp_path / "copy.npz"))
