import gzip
import re
import struct
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg

IMAGES = "train-images-idx3-ubyte.gz"
CLUSTERS = 10
ITERATIONS = 20


@pytest.fixture(scope="module")
def kmeans(run, pytestconfig, tmp_path_factory):
    def run_kmeans(data, *options, fails=False):
        output = tmp_path_factory.mktemp("kmeans")
        common = ["--data", data, "--device", "cpu", "--output", output, "--save-arrays"]
        text = run("kmeans", *common, *options, fails=fails)
        arrays = {path.stem: np.load(path) for path in output.glob("*/*.npy")}
        return SimpleNamespace(text=text, output=output, **arrays)

    return run_kmeans


@pytest.fixture(scope="module")
def demo(kmeans, pytestconfig):
    data = pytestconfig.getoption("data")
    return kmeans(data, "--clusters", CLUSTERS, "--iterations", ITERATIONS)


def numpy_kmeans(points, centroids):
    """The last squared distances and centroids, in float64."""
    norms = np.einsum("nd,nd->n", points, points)[:, None]
    for _ in range(ITERATIONS):
        distances = norms - 2 * (points @ centroids.T) + np.square(centroids).sum(1)
        members = np.eye(CLUSTERS)[distances.argmin(1)]
        centroids = members.T @ points / members.sum(0)[:, None]
    return distances, centroids


def test_kmeans_agrees_with_numpy_on_all_the_images(demo, pytestconfig):
    contents = gzip.decompress((pytestconfig.getoption("data") / IMAGES).read_bytes())
    points = np.frombuffer(contents, np.uint8, offset=16).reshape(60000, 784).astype(np.float64)
    np.testing.assert_array_equal(demo.start, points[:CLUSTERS])

    distances, centroids = numpy_kmeans(points, demo.start.astype(np.float64))

    # Float32 may settle a near-tie the other way. That moves two centroids by about 1/6000 of an
    # image, which can tip a few more near-ties in the later iterations.
    chosen = distances[np.arange(len(points)), demo.assignments]
    np.testing.assert_allclose(chosen, distances.min(1), rtol=1e-3)
    assert np.count_nonzero(demo.assignments != distances.argmin(1)) <= 30
    np.testing.assert_allclose(demo.centroids, centroids, atol=0.25)


def test_kmeans_never_stores_the_differences(demo):
    peak = int(re.search(r"Peak memory: (\d+) bytes", demo.text)[1])
    assert 60000 * 784 <= peak < 60000 * CLUSTERS * 784 * 4 / 20


def test_kmeans_compares_with_op_by_op(demo):
    fused, op_by_op = map(int, re.findall(r"of new buffers, kernels: (\d+)", demo.text))
    assert fused == 1
    assert op_by_op >= 4


def test_kmeans_finds_the_same_clusters_on_every_device(run, pytestconfig, tmp_path):
    contents = gzip.decompress((pytestconfig.getoption("data") / IMAGES).read_bytes())
    header = struct.pack(">4I", 0x803, 300, 28, 28)
    (tmp_path / IMAGES).write_bytes(gzip.compress(header + contents[16 : 16 + 300 * 784]))
    run("kmeans", "--data", tmp_path, "--output", tmp_path, "--iterations", 5, "--save-arrays")

    available = re.findall(r"^(?!check)(\S+) +available", run("fusile", "devices"), re.MULTILINE)
    for device in available:
        assignments = np.load(tmp_path / device.replace(":", "-") / "assignments.npy")
        np.testing.assert_array_equal(assignments, np.load(tmp_path / "cpu/assignments.npy"))


def test_kmeans_writes_a_picture(demo):
    (picture,) = demo.output.glob("*/centroids.png")
    signature, width, height = struct.unpack_from(">8s8xII", picture.read_bytes())
    assert signature == b"\x89PNG\r\n\x1a\n"
    assert width == CLUSTERS * height


def idx(count, pixels):
    return gzip.compress(struct.pack(">4I", 0x803, count, 1, 1) + bytes(pixels))


def test_kmeans_keeps_the_centroid_of_an_empty_cluster(kmeans, tmp_path):
    (tmp_path / IMAGES).write_bytes(idx(4, [9, 9, 100, 110]))
    result = kmeans(tmp_path, "--clusters", 3)
    assert result.assignments.tolist() == [0, 0, 2, 2]
    assert result.centroids.tolist() == [[9], [9], [105]]


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "No such file"),
        (b"this is only some text", "not an IDX file"),
        (idx(50, range(50))[:-20], "unexpected end"),
        (idx(50, range(49)), "(50, 1, 1)"),
    ],
    ids=["missing", "text", "truncated", "short"],
)
def test_kmeans_names_a_bad_file(kmeans, tmp_path, contents, cause):
    if contents:
        (tmp_path / IMAGES).write_bytes(contents)
    message = kmeans(tmp_path, fails=True).text
    assert IMAGES in message
    assert cause in message


def test_kmeans_names_a_bad_device(run):
    assert "abacus" in run("kmeans", "--device", "abacus", fails=True)


def test_quickstart(run):
    assert "nearest centres: [0 1 0 1]" in run("quickstart")


def test_the_kalman_filter_is_as_good_as_its_riccati_equation_says(run, tmp_path):
    motion, noise = np.array([[1, 1], [0, 1]]), np.diag([0, 0.01])
    predicted = scipy.linalg.solve_discrete_are(motion.T, [[1], [0]], noise, [[36]])[0, 0]
    error = float(run("kalman_filter", tmp_path / "tracks.pgm").split()[-1])
    assert error == pytest.approx(np.sqrt(36 * predicted / (36 + predicted)), rel=0.2)
    assert (tmp_path / "tracks.pgm").read_bytes().count(0) > 500
