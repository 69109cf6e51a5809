"""Exported graphs, at sizes that were never traced, beside the same functions on NumPy's arrays."""

import collections
import dataclasses
import json

import numpy as np
import pytest

import fusile as fu

BATCH, LENGTH = fu.Dim("batch", max=64), fu.Dim("length", min=4, max=50)
RNG = np.random.default_rng(5)
WEIGHT = RNG.normal(size=(6, 3)).astype(np.float32)
TABLE = RNG.normal(size=(50, 6)).astype(np.float32)
Pair = collections.namedtuple("Pair", "first second")


@dataclasses.dataclass
class Scores:
    mean: fu.Array
    parts: list


def draw(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def assert_close(found, expected):
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-4, atol=1e-5)
    assert found.shape == expected.shape


@pytest.fixture
def reloaded(tmp_path):
    def saved_and_loaded(graph):
        graph.save(tmp_path / "model.fusile")
        return fu.load_graph(tmp_path / "model.fusile")

    return saved_and_loaded


def model(xp, x):
    batch, length, _ = x.shape
    hidden = xp.tanh((x + xp.asarray(TABLE)[:length]) @ xp.asarray(WEIGHT))
    return xp.sum(hidden.reshape(batch, -1), axis=1) / length


def exported_model():
    return fu.export(lambda x: model(fu, x), fu.Spec((BATCH, LENGTH, 6)))


def test_one_graph_serves_every_size(device, reloaded):
    graph = exported_model()
    for each in graph, reloaded(graph):
        assert each.inputs == [fu.Spec((BATCH, LENGTH, 6), fu.float32, "x")]
        assert each.outputs[0].shape == (BATCH,)
        assert [(str(x), x.bounds) for x in each.dims] == [("batch", (1, 64)), ("length", (4, 50))]
        assert sorted(x.shape for x in each.weights) == [(6, 3), (50, 6)]
        assert "tanh" in str(each)
        for shape in (1, 4, 6), (7, 50, 6):
            x = draw(*shape)
            assert each(x).device == device
            assert_close(each(x), model(np, x))


def test_under_transforms(device, reloaded):
    graph, x = reloaded(exported_model()), draw(2, 3, 5, 6)
    expected = np.stack([model(np, each) for each in x])
    assert_close(fu.jit(graph)(x[0]), expected[0])
    assert_close(fu.jit(lambda x: graph(x) + 1)(x[0, :, :4]), model(np, x[0, :, :4]) + 1)
    assert_close(fu.vmap(graph)(x), expected)
    slopes = (1 - np.tanh((x[0] + TABLE[:5]) @ WEIGHT) ** 2) @ WEIGHT.T / 5
    assert_close(fu.grad(lambda x: fu.sum(graph(x)))(x[0]), slopes)


def test_of_transforms(device):
    inner, x = exported_model(), draw(3, 5, 6)

    def transformed(x):
        scaled = fu.jit(lambda x, n: x / n)(x, x.shape[1])
        squares = fu.vmap(lambda row: fu.sum(row * row))(x)
        return scaled, squares, fu.grad(lambda x: fu.mean(x * x))(x), inner(x[:1])

    found = fu.export(transformed, fu.Spec((BATCH, LENGTH, 6)))(x)
    expected = x / 5, np.sum(x * x, axis=(1, 2)), 2 * x / x.size, model(np, x[:1])
    for pair in zip(found, expected, strict=True):
        assert_close(*pair)


def test_trees_survive_the_file(reloaded):
    def function(batch, pair, *, scale):
        total = batch["x"] * scale + pair.first
        return {"z": Scores(fu.mean(total), [total, None]), "a": (batch["how"], pair.second)}

    vector = fu.Spec((BATCH,))
    specs = {"x": vector, "how": "plain"}, Pair(vector, np.zeros(2, np.int32))
    graph = fu.export(function, *specs, scale=fu.Spec(()))
    assert [x.name for x in graph.inputs] == ["batch_x", "pair_first", "pair_second", "scale"]
    assert [x.name for x in graph.outputs] == ["a_1", "z_mean", "z_parts_0"]
    x, integers = draw(5), np.int32([3, 4])
    assert type(graph({"x": x, "how": "plain"}, Pair(x, integers), 2)["z"]) is Scores
    found = reloaded(graph)({"how": "plain", "x": x}, scale=2, pair=Pair(x, integers))
    assert list(found) == ["z", "a"] and found["a"][0] == "plain" and found["z"].parts[1] is None
    assert found["a"][1].tolist() == [3, 4]
    assert_close(found["z"].mean, np.mean(3 * x))
    with pytest.raises(TypeError, match=r"takes .*'plain'.* was given .*'other'"):
        graph({"x": x, "how": "other"}, Pair(x, integers), 2)
    with pytest.raises(TypeError, match=r"takes \(batch, pair, scale\), and was given 1 by"):
        graph(x)


def test_metadata_is_saved(reloaded):
    graph = fu.export(lambda x: {"y": x + 1}, fu.Spec(2)).with_metadata({"author": "Zoë"})
    assert reloaded(graph).metadata == {"author": "Zoë"}
    assert reloaded(graph)(fu.zeros(2))["y"].tolist() == [1, 1]


def test_a_graph_without_trees_takes_and_gives_its_arrays_in_order(tmp_path):
    graph = fu.export(lambda x: {"b": x["p"] + 1, "a": -x["q"]}, dict.fromkeys("pq", fu.Spec(())))
    graph._flat.with_metadata({}).save(tmp_path / "flat.fusile")
    a, b = fu.load_graph(tmp_path / "flat.fusile")(1.0, x_q=5.0)
    assert (a.item(), b.item()) == (-5, 2)


@pytest.mark.parametrize(
    "change",
    [
        {"result": {"list": ["array", "array"]}},
        {"result": {"record": "not a name", "fields": {"y": "array"}}},
        {"arguments": "array"},
        {"parameters": []},
        {"result": {"value": None}, "written": [7]},
        {"result": {"dict": [[[], "array"]]}},
    ],
)
def test_trees_that_do_not_fit_the_graph_are_refused(tmp_path, change):
    flat = fu.export(lambda x: x + 1, fu.Spec(2))._flat
    [(key, text)] = flat.metadata.items()
    flat.with_metadata({key: json.dumps(json.loads(text) | change)}).save(tmp_path / "bad.fusile")
    with pytest.raises(fu.FileError, match=r"bad\.fusile: the trees .* are damaged"):
        fu.load_graph(tmp_path / "bad.fusile")


SIZED = """xp.zeros((n, 2)) + m; xp.arange(n); xp.arange(1, 2 * m, 2); xp.eye(n, m); x[:, :-1]
    x[:, m // 2 :]; x[n - 1]; x[-1, m - 2]; x[::-1, 1 : m - 1 : 2]; x[..., None, :3]
    x.reshape(m, n); x.reshape(-1); xp.broadcast_to(x, (2, n, m)); xp.concat([x, x], axis=None)
    xp.tile(x, (m, 1)); xp.pad(x, ((0, 1), (n, 0)))
    xp.roll(x, n, axis=1); xp.tril(xp.ones((m, m))); xp.asarray([n, m])
    xp.full((n,), m); xp.asarray(x.size); xp.linspace(0, 1, m); xp.ones_like(x.T); x[xp.arange(n)]
    xp.split(x, [2], axis=1)[1]; xp.broadcast_arrays(x, x[0])[1]; xp.asarray(TABLE)[n : n + 4]"""


@pytest.mark.parametrize("text", [x.strip() for x in SIZED.replace("\n", ";").split(";")])
def test_dims_go_wherever_sizes_do(text):
    def evaluated(xp, x):
        return eval(text, globals(), {"xp": xp, "x": x, "n": x.shape[0], "m": x.shape[1]})

    graph = fu.export(lambda x: evaluated(fu, x), fu.Spec((fu.Dim("n", max=9), LENGTH)))
    for x in draw(1, 4), draw(5, 7):
        assert_close(graph(x), evaluated(np, x))


WRITES = """y[0] = 1; y[:, 1:] += x[:, :-1]; y[n - 1, ::2] *= 3; y.T[m // 2] = 0; y[y < 0] = m
    y[::-1][0, -2:] = 7; y.reshape(-1)[::3] = 2; y.T.reshape(-1)[:] = 9; y[:, 1:].reshape(-1)[:] = 9
    y[1:].reshape(-1)[:] = 4; y[:, 1:].reshape(n, 1, m - 1)[..., 0] = 5; y -= y[:, :1] * 1
    y[:, [0, 2]] = -1; xp.split(y, [2], axis=1)[1][...] = 6; z[1:][:, 2 : m + 2] += x[0]
    y[0, 0], y[-1, 1] = y[-1, 1], y[0, 0]; z[:, :m][0] = 3; y[:, :0] = 8
    w[0, :, :2].reshape(-1)[:] = 1; w[:, ::2].reshape(n, 2, 2, 2)[..., 0] = 2
    w[:, 1:3].reshape(n, 8)[:, 3:5] = 3; xp.swapaxes(w, 1, 2).reshape(n, 16)[:] = 4"""


@pytest.mark.parametrize("text", [x.strip() for x in WRITES.replace("\n", ";").split(";")])
def test_views_and_writes_are_numpys(text):
    def written(xp, x):
        n, m = x.shape
        arrays = {"y": x + 0, "z": xp.zeros((3, 60)), "w": xp.zeros((n, 4, 4))}
        column = arrays["y"][:, 1]
        exec(text, {"xp": xp, "x": x, "n": n, "m": m, **arrays})
        return [*arrays.values(), column]

    graph = fu.export(lambda x: written(fu, x), fu.Spec((fu.Dim("n", min=2), LENGTH)))
    for x in draw(2, 4), draw(5, 7):
        for pair in zip(graph(x), written(np, x), strict=True):
            assert_close(*pair)


def test_a_write_to_an_argument_reaches_the_caller(device, reloaded):
    def store(cache, position, row):
        cache[position] = row
        return fu.sum(cache)

    specs = fu.Spec((BATCH, 2)), fu.Spec((), fu.int64), fu.Spec(2)
    graph, cache = reloaded(fu.export(store, *specs)), fu.zeros((3, 2))
    assert graph.outputs[-1].name == "cache_updated"
    assert graph(cache, 1, fu.ones(2)).item() == 2
    assert fu.jit(graph)(cache, 2, fu.ones(2)).item() == 4
    assert cache.tolist() == [[0, 0], [1, 1], [1, 1]]
    with pytest.raises(ValueError, match="overlaps another"):
        graph(cache, 0, cache[1])


def test_weights_keep_the_values_that_they_had():
    weight = fu.asarray([1.0, 1.0])
    graph = fu.export(lambda x: x * weight, fu.Spec(2))
    weight += 1
    graph.weights[0][...] = 5
    assert graph(fu.ones(2)).tolist() == [1, 1]


def test_mistakes(tmp_path):
    counter, graph = fu.zeros(1), exported_model()

    def counted(x):
        counter[0] += 1
        return x

    for error, phrase, mistake in [
        (ValueError, "writes to an array that it captured", lambda: fu.export(counted, fu.Spec(1))),
        (ValueError, "changes a container", lambda: fu.export(list.pop, [fu.Spec(1)])),
        (TypeError, "neither a Spec nor an array", lambda: fu.export(fu.exp, 2.0)),
        (TypeError, "cannot keep fusile.float32", lambda: fu.export(lambda x: x.dtype, fu.Spec(1))),
        (fu.ShapeError, "length", lambda: graph(draw(1, 3, 6))),
        (fu.ShapeError, "batch", lambda: graph(draw(65, 4, 6))),
        (TypeError, "float16", lambda: graph(fu.zeros((1, 4, 6), dtype=fu.float16))),
        (fu.FileError, "missing", lambda: fu.load_graph(tmp_path / "missing.fusile")),
        (TypeError, "path", lambda: graph.save(3)),
    ]:
        with pytest.raises(error, match=phrase):
            mistake()
    assert counter.tolist() == [0]
