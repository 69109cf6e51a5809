import json
import pickle
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from remote import DTYPES, FusileError, bfloat16
from samples import random_bits

SHAPES = [(), (0,), (5,), (3, 0, 2), (4, 7), (2, 3, 5)]


def arrays_of(rng, dtypes):
    return {
        f"{dtype} {shape}": random_bits(rng, shape, dtype) for dtype in dtypes for shape in SHAPES
    }


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        got = actual[name].view(bfloat16) if actual[name].dtype == "V2" else actual[name]
        assert (got.dtype, got.shape, got.tobytes()) == (array.dtype, array.shape, array.tobytes())


def downloaded(fu, tensors):
    return {name: fu.download(tensor) for name, tensor in tensors.items()}


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
def test_npy_goes_both_ways(cpu, rng, tmp_path, version, order, byte_order):
    path, copy = tmp_path / "theirs.npy", tmp_path / "ours.npy"
    for array in arrays_of(rng, DTYPES).values():
        stored = array.byteswap() if byte_order == ">" else array
        with path.open("wb") as file:
            np.lib.format.write_array(
                file, stored.view(array.dtype.newbyteorder(byte_order)).copy(order), version
            )
        cpu.save_npy(copy, cpu.load_npy(path))
        np.save(path, array)
        assert copy.read_bytes() == path.read_bytes(), (array.dtype, array.shape)


def test_npy_reads_the_first_of_several_arrays_in_a_file(cpu, tmp_path):
    with (tmp_path / "two.npy").open("wb") as file:
        np.save(file, [1, 2])
        np.save(file, [3.0])
    cpu.expect(cpu.load_npy(tmp_path / "two.npy"), [1, 2])


@pytest.mark.parametrize("compress", [False, True])
def test_npz_goes_both_ways(fu, rng, tmp_path, compress):
    arrays = arrays_of(rng, DTYPES) | {"größe/λ.npy": np.zeros(100_000, np.float32)}
    (np.savez_compressed if compress else np.savez)(tmp_path / "theirs.npz", **arrays)
    tensors = fu.load_npz(tmp_path / "theirs.npz")
    assert_same(downloaded(fu, tensors), arrays)
    fu.save_npz(tmp_path / "ours.npz", tensors, compress=compress)
    with np.load(tmp_path / "ours.npz") as loaded:
        assert_same(loaded, arrays)
    assert ((tmp_path / "ours.npz").stat().st_size < 100_000) == compress


def test_npz_as_people_leave_it(cpu, tmp_path):
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    np.savez(tmp_path / "a.npz", np.asfortranarray(x), big=x.astype(">i4"))
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive:
        archive.writestr("__MACOSX/._big.npy", "junk")
        archive.mkdir("folder")
    assert_same(downloaded(cpu, cpu.load_npz(tmp_path / "a.npz")), {"arr_0": x, "big": x})


def test_files_of_no_tensors(cpu, tmp_path):
    cpu.save_npz(tmp_path / "a.npz", {})
    cpu.save_safetensors(tmp_path / "b", {})
    with np.load(tmp_path / "a.npz") as loaded:
        assert not loaded.files and safetensors.numpy.load_file(tmp_path / "b") == {}
    assert cpu.load_npz(tmp_path / "a.npz") == cpu.load_safetensors(tmp_path / "b") == {}


def test_safetensors_goes_both_ways(fu, rng, tmp_path):
    arrays = arrays_of(rng, DTYPES[:-1]) | {'größe "λ"\n': np.ones(3, np.uint8)}
    metadata = {"format": "pt", "é": ""}
    safetensors.numpy.save_file(arrays, tmp_path / "theirs", metadata)
    tensors = fu.load_safetensors(tmp_path / "theirs")
    assert_same(downloaded(fu, tensors), arrays)
    assert fu.load_safetensors_metadata(tmp_path / "theirs") == metadata
    fu.save_safetensors(tmp_path / "ours", tensors, metadata)
    assert_same(safetensors.numpy.load_file(tmp_path / "ours"), arrays)
    with safetensors.safe_open(tmp_path / "ours", "numpy") as file:
        assert file.metadata() == metadata


def safetensors_of(header, data=b"", length=None):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text) if length is None else length) + text + data


def entry(dtype, shape, *offsets):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


def test_safetensors_need_not_be_aligned(fu, tmp_path):
    header = json.dumps({"b": entry("F32", [2], 3, 11), "a": entry("U8", [3], 0, 3)}).encode()
    data = bytes([1, 2, 3]) + np.float32([1.5, -2]).tobytes()
    (tmp_path / "x").write_bytes(safetensors_of(header + b" " * (1 - len(header) % 2), data))
    tensors = fu.load_safetensors(tmp_path / "x")
    fu.expect(
        [tensors["a"], fu.negative(tensors["b"])], [np.uint8([1, 2, 3]), np.float32([-1.5, 2])]
    )


def test_views_save_their_logical_values(fu, tmp_path):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    views = {"transposed": fu.transpose(x), "repeated": fu.broadcast_to(x, (2, 2, 3))}
    wanted = {"transposed": x.T, "repeated": np.broadcast_to(x, (2, 2, 3))}
    fu.save_safetensors(tmp_path / "a", views)
    fu.save_npz(tmp_path / "b", views)
    with np.load(tmp_path / "b") as loaded:
        assert_same(loaded, wanted)
    assert_same(safetensors.numpy.load_file(tmp_path / "a"), wanted)


@pytest.mark.parametrize("save", ["save_npz", "save_safetensors"])
def test_a_save_replaces_a_file_whole_or_not_at_all(cpu, tmp_path, save):
    path, link = tmp_path / "file", tmp_path / "link"
    path.write_text("old")
    path.chmod(0o640)
    link.symlink_to(path)
    x = np.int32([1, 9])
    with pytest.raises(FusileError, match="IndexError"):
        cpu.call(save, link, {"a": x, "b": cpu.take(x, x)})
    with pytest.raises(FusileError, match=r"FileError.*missing.*No such file"):
        cpu.call(save, tmp_path / "missing" / "file", {"a": x})
    assert path.read_text() == "old"
    cpu.call(save, link, {"a": x})
    cpu.expect(cpu.call(save.replace("save", "load"), path)["a"], x)
    assert sorted(tmp_path.iterdir()) == [path, link] and link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640


def test_safetensors_refuses_what_it_cannot_hold(cpu, tmp_path):
    with pytest.raises(FusileError, match=r"TypeError.*'z' is complex128"):
        cpu.save_safetensors(tmp_path / "x", {"z": np.zeros(1, complex)})
    with pytest.raises(FusileError, match=r"ValueError.*__metadata__"):
        cpu.save_safetensors(tmp_path / "x", {"__metadata__": np.zeros(1)})
    assert not any(tmp_path.iterdir())


def write_shards(folder, shards, weight_map=None):
    for shard, arrays in shards.items():
        safetensors.numpy.save_file(arrays, folder / shard)
    listed = weight_map or {name: shard for shard in shards for name in shards[shard]}
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {"total_size": 36}, "weight_map": listed}))
    return index


SHARDS = {
    "model-00001-of-00002.safetensors": {"a": np.int32([1, 2]), "größe": np.float32([[3]])},
    "model-00002-of-00002.safetensors": {"b": np.arange(24, dtype=np.uint8)},
}


def test_a_sharded_checkpoint_loads_by_its_index(fu, tmp_path):
    index = write_shards(tmp_path, SHARDS)
    wanted = {name: array for arrays in SHARDS.values() for name, array in arrays.items()}
    assert_same(downloaded(fu, fu.load_safetensors(index)), wanted)
    index.write_text(index.read_text().replace(", ", ",\r\n"), "utf-8-sig")
    assert_same(downloaded(fu, fu.load_safetensors(index)), wanted)
    assert fu.load_safetensors_metadata(index) == {"total_size": "36"}


@pytest.mark.parametrize(
    ("weight_map", "cause"),
    [
        ({"a": "absent.safetensors"}, "absent.safetensors.*No such file"),
        ({"a": "model-00002-of-00002.safetensors"}, "puts 'a' in .* no such tensor"),
        ({"a": "../model-00001-of-00002.safetensors"}, "not a file in the index's folder"),
        ({"a": 1}, "malformed"),
        (["a"], "no 'weight_map'"),
    ],
)
def test_an_index_that_does_not_fit_its_shards_is_refused(cpu, tmp_path, weight_map, cause):
    with pytest.raises(FusileError, match=f"FileError.*index.json.*{cause}"):
        cpu.load_safetensors(write_shards(tmp_path, SHARDS, weight_map))


def npy(array):
    return lambda file: np.save(file, array)


def raw(data):
    return lambda file: file.write(data)


def altered(write, change):
    def write_altered(file):
        write(file)
        file.seek(0)
        data = change(file.read())
        file.seek(0)
        file.truncate()
        file.write(data)

    return write_altered


def npz(file):
    np.savez(file, a=np.full(100_000, 7, np.uint8))


def npz_that_claims_a_terabyte(file):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("a.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array_header_1_0(
                member, {"descr": "|u1", "fortran_order": False, "shape": (2**40,)}
            )
        archive.getinfo("a.npy").file_size += 2**40


def pickled(file):
    pickle.dump(np.zeros(2), file)


REFUSALS = [
    ("npy", "pickled Python objects", npy(np.array([{}, None]))),
    ("npy", "structured", npy(np.zeros(2, "f4,i4"))),
    ("npy", "strings", npy(np.array(["a"]))),
    ("npy", "dates", npy(np.zeros(2, "datetime64[s]"))),
    ("npy", "opaque bytes", npy(np.zeros(2, "V2"))),
    ("npy", "opaque bytes", npy(np.zeros(2, ml_dtypes.float8_e4m3fn))),
    ("npy", "'<f16'", npy(np.zeros(2, np.longdouble))),
    ("npy", "more than 32 axes", npy(np.zeros([1] * 33))),
    ("npy", "load_npz", npz),
    ("npy", "load_npz", np.savez),
    ("npy", "pickle", pickled),
    ("npy", "not a .npy file", lambda file: np.savetxt(file, [1, 2])),
    ("npz", "empty", raw(b"")),
    ("npz", "load_npy", npy(np.zeros(2))),
    ("npz", "pickle", pickled),
    ("npz", "in 'a.npy', it holds pickled", lambda file: np.savez(file, a=np.array([{}]))),
    ("npz", "truncated", altered(npz, lambda data: data[:-30])),
    ("npz", "CRC", altered(npz, lambda data: data[:90_000] + b"\x08" + data[90_001:])),
    ("npz", "900000 bytes", altered(npz, lambda data: data.replace(b"(100000,)", b"(900000,)"))),
    ("npz", "too small to hold", npz_that_claims_a_terabyte),
    ("safetensors", "zip archive", npz),
    ("safetensors", "pickle", pickled),
    ("safetensors", "version https://git-lfs", raw(b"version https://git-lfs.github.com/spec/v1")),
    ("safetensors", "truncated inside its header", raw(b"\x02\0\0")),
    ("safetensors", "truncated inside its header", raw(safetensors_of({}, length=99))),
    ("safetensors", f"header of {2**60} bytes", raw(safetensors_of({}, length=2**60))),
    ("safetensors", "malformed", raw(safetensors_of(b'{"a": '))),
    ("safetensors", "malformed", raw(safetensors_of(b"[" * 100_000 + b"]" * 100_000))),
    ("safetensors", "malformed", raw(safetensors_of({"a": {"dtype": "U8"}}))),
    ("safetensors", "malformed", raw(safetensors_of({"__metadata__": {"a": 1}}))),
    ("safetensors", "F8_E8M0", raw(safetensors_of({"a": entry("F8_E8M0", [1], 0, 1)}, b"x"))),
    ("safetensors", "'shape'", raw(safetensors_of({"a": entry("U8", [-1], 0, 1)}, b"x"))),
    ("safetensors", "2^59", raw(safetensors_of({"a": entry("U8", [2**32] * 2, 0, 0)}))),
    ("safetensors", "takes 8 bytes", raw(safetensors_of({"a": entry("F32", [2], 0, 1)}, b"x"))),
    ("safetensors", "truncated", raw(safetensors_of({"a": entry("U8", [2**40], 0, 2**40)}, b"x"))),
    ("safetensors", "too long", raw(safetensors_of({"a": entry("U8", [1], 0, 1)}, b"xy"))),
    ("safetensors", "gap", raw(safetensors_of({"a": entry("U8", [1], 1, 2)}, b"xy"))),
    (
        "safetensors",
        "overlaps",
        raw(safetensors_of(dict.fromkeys("ab", entry("U8", [1], 0, 1)), b"x")),
    ),
]


@pytest.mark.parametrize(("form", "cause", "write"), REFUSALS)
def test_refusals_name_the_file_and_the_cause(cpu, tmp_path, form, cause, write):
    path = tmp_path / "input"
    with path.open("w+b") as file:
        write(file)
    with pytest.raises(FusileError) as error:
        cpu.call(f"load_{form}", path)
    start, _, rest = str(error.value).partition(str(path))
    assert start.startswith("FileError")
    assert cause in rest
