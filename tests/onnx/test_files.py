"""External data, and files that are damaged or past the limits."""

import random

import onnx
import pytest
from models import expect_agreement, floats, parsed
from test_graphs import ENCODER, LOOP

import fusile as fu

INPUTS = {"x": floats(2, 3, 6)}


def copy_of(model):
    return onnx.load_from_string(model.SerializeToString())


@pytest.fixture
def split(tmp_path):
    """The path of a model whose weights are in data/weights.bin."""
    (tmp_path / "model/data").mkdir(parents=True)
    path = tmp_path / "model/model.onnx"
    options = {"location": "data/weights.bin", "size_threshold": 0}
    onnx.save(copy_of(ENCODER), path, save_as_external_data=True, **options)
    return path


def set_place(path, **entries):
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())


def test_weights_may_lie_beside_the_model(split):
    expect_agreement(fu.load_graph(split), ENCODER, INPUTS)


def test_a_hubs_cache_links_every_file_into_one_folder(split, tmp_path):
    (tmp_path / "blobs").mkdir()
    for number, path in enumerate([split, split.parent / "data/weights.bin"]):
        path.symlink_to(path.rename(tmp_path / f"blobs/{number}"))
    expect_agreement(fu.onnx.load(split), ENCODER, INPUTS)


def test_weights_may_not_lie_outside_its_folder(split, tmp_path):
    outside = (split.parent / "data/weights.bin").rename(tmp_path / "weights.bin")
    (split.parent / "link").symlink_to(outside)
    for location in "../weights.bin", "data/../../weights.bin", str(outside), "link":
        set_place(split, location=location)
        with pytest.raises(fu.FileError, match="lies outside the model's folder"):
            fu.onnx.load(split)


@pytest.mark.parametrize(
    ("entries", "reason"),
    [
        ({"location": "gone.bin"}, "'gone.bin' is no file beside the model"),
        ({"location": "data"}, "'data' is no file"),
        ({"offset": "100000"}, "does not have its 144 bytes at 100000"),
        ({"offset": "-1"}, "its offset is '-1'"),
        ({"length": "3"}, "does not have its 144 bytes"),
    ],
)
def test_a_wrong_place_is_named(split, entries, reason):
    set_place(split, **entries)
    with pytest.raises(fu.FileError, match=f"the tensor 'weights'.*{reason}"):
        fu.onnx.load(split)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "it is empty"),
        (ENCODER.SerializeToString()[:300], "cut short"),
        (b"<!DOCTYPE html>", "no ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_what_is_no_model_is_refused(tmp_path, content, reason):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(fu.FileError, match=f"model.onnx.*{reason}"):
        fu.onnx.load(tmp_path / "model.onnx")


def test_a_tensor_must_have_the_bytes_of_its_shape(load):
    model = copy_of(ENCODER)
    model.graph.initializer[0].dims[0] = 2**40
    with pytest.raises(fu.FileError, match="'weights': it has 144 bytes"):
        load(model)


def test_a_name_must_be_defined_before_its_use(load):
    model = parsed("cycle (float[2] x) => (float[2] y) { a = Add (x, y)  y = Neg (a) }")
    with pytest.raises(fu.FileError, match="uses 'y' before anything defines it"):
        load(model)


def with_functions(bodies):
    functions = "".join(
        f'<domain: "local", opset_import: ["": 21, "local": 1]> F{number} (x) => (y) {{ {body} }}'
        for number, body in enumerate(bodies)
    )
    return parsed("main (float[2] x) => (float[2] y) { y = local.F0 (x) }" + functions)


def test_functions_may_not_recurse_or_multiply_without_limit(load):
    with pytest.raises(fu.FileError, match="nest over 32 deep"):
        load(with_functions(["y = local.F0 (x)"]))
    doubling = [f"a = local.F{n + 1} (x)  y = local.F{n + 1} (a)" for n in range(30)]
    with pytest.raises(fu.FileError, match="over 4000000 nodes"):
        load(with_functions([*doubling, "y = Neg (x)"]))


@pytest.mark.parametrize("model", [ENCODER, parsed(LOOP.format("Add (now, x)"))], ids=["a", "b"])
def test_damage_gives_a_graph_or_an_error(tmp_path, model):
    draw, refused = random.Random(0), 0
    for _ in range(1000):
        damaged = bytearray(model.SerializeToString())
        for _ in range(draw.randint(1, 3)):
            damaged[draw.randrange(len(damaged))] ^= 1 << draw.randrange(8)
        (tmp_path / "model.onnx").write_bytes(damaged)
        try:
            fu.onnx.load(tmp_path / "model.onnx")
        except (fu.FileError, ValueError, TypeError, IndexError):
            refused += 1
    assert 100 < refused < 1000
