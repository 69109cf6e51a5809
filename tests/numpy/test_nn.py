import numpy as np
import pytest
from remote import FusileError, bfloat16, widen
from samples import normal
from scipy import special


def standardised(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


@pytest.mark.parametrize("dtype", [np.dtype("f"), bfloat16])
def test_layers(fu, rng, dtype):
    x, weight, bias = (normal(rng, shape, dtype) for shape in [(2, 3, 5), (3, 5), 3])
    z, w, b = map(widen, (x, weight, bias))
    inner = np.sqrt(2 / np.pi) * (z + 0.044715 * z**3)
    for found, wanted in [
        (fu.nn_linear(x, weight, bias), z @ w.T + b),
        (fu.nn_embedding(np.array([[2, 0]]), weight), w[[[2, 0]]]),
        (fu.nn_conv1d(x, weight[:, :3, None], bias), w[:, :3] @ z + b[:, None]),
        (fu.nn_conv2d(x[None], weight[..., None, None], bias, channels="last"), z[None] @ w.T + b),
        (fu.nn_layer_norm(x), standardised(z, -1)),
        (fu.nn_layer_norm(x, weight, x[0]), standardised(z, (1, 2)) * w + z[0]),
        (
            fu.nn_rms_norm(x, weight[0], epsilon=0.5),
            z * w[0] / np.sqrt((z * z).mean(-1, keepdims=True) + 0.5),
        ),
        (fu.nn_gelu(x), z * special.ndtr(z)),
        (fu.nn_gelu(x, approximate=True), 0.5 * z * (1 + np.tanh(inner))),
        (fu.nn_silu(x), z * special.expit(z)),
        (fu.nn_softplus(x), np.logaddexp(z, 0)),
        (fu.nn_softplus(x, beta=32.0), np.logaddexp(32 * z, 0) / 32),
    ]:
        fu.expect_close(found, wanted, dtype)


def test_batch_norm(fu, rng):
    x = normal(rng, (4, 3, 5), np.float32)
    weight, bias, mean, variance = np.abs(normal(rng, (4, 3), np.float32))
    running = {"mean": mean, "variance": variance}
    trained = [
        standardised(x, (0, 2)) * weight[:, None] + bias[:, None],
        0.75 * mean + 0.25 * x.mean((0, 2)),
        0.75 * variance + 0.25 * x.var((0, 2), ddof=1),
    ]
    fu.expect_close(fu.nn_batch_norm(x, weight, bias, running, momentum=0.25), trained, x.dtype)
    rows = x[..., 0]
    found = fu.nn_batch_norm(rows, None, None, running, training=False, channels="last")
    fu.expect_close(found, [(rows - mean) / np.sqrt(variance + 1e-5), mean, variance], x.dtype)


def test_steady_statistics_stay_as_they_are_in_16_bits(fu):
    means = np.arange(128, 256).astype(bfloat16)
    running = {"mean": means, "variance": means}
    fu.expect(fu.nn_batch_norm(np.stack([means] * 2), None, None, running)[1], means)


def test_cross_entropy(fu, rng):
    logits = normal(rng, (2, 3, 4), np.float32) * 30
    labels = np.array([[0, 3, 1], [2, 2, 1]], np.uint8)
    logs = special.log_softmax(widen(logits), -1)
    losses = -(logs * np.eye(4)[labels]).sum(-1)
    chances = 0.8 * np.eye(4, dtype=np.float32)[labels] + 0.05
    for found, wanted in [
        (fu.nn_cross_entropy(logits, labels), losses.mean()),
        (fu.nn_cross_entropy(logits, labels, reduction="none"), losses),
        (fu.nn_cross_entropy(logits, labels, ignore_index=2), losses[labels != 2].mean()),
        (fu.nn_cross_entropy(logits, labels, label_smoothing=0.2), -(logs * chances).sum() / 6),
        (fu.nn_cross_entropy(logits, chances, reduction="sum"), -(logs * chances).sum()),
    ]:
        fu.expect_close(found, wanted, logits.dtype)


def test_the_label_minus_100_is_skipped(fu, rng):
    logits = normal(rng, (4, 300), np.float32)
    labels = np.array([7, -100, 299, -100])
    losses = -special.log_softmax(widen(logits), -1)[range(4), labels] * (labels >= 0)
    fu.expect_close(fu.nn_cross_entropy(logits, labels), losses.sum() / 2, "f")
    fu.expect_close(fu.nn_cross_entropy(logits, labels, reduction="none"), losses, "f")
    padded = np.maximum(labels, -1)
    fu.expect_close(fu.nn_cross_entropy(logits, padded, ignore_index=-1), losses.sum() / 2, "f")


@pytest.mark.parametrize("dtype", "bil")
def test_labels_do_not_count_from_the_end(fu, dtype):
    x = np.ones((2, 200), np.float32)
    labels = np.array([1, -1], dtype)
    for result, pattern in [
        (fu.nn_cross_entropy(x, labels), "cross_entropy.*index -1 .* use 0 to 199"),
        (fu.nn_cross_entropy(x, labels * 100, ignore_index=0), "cross_entropy.*index -100"),
        (fu.nn_embedding(labels, x), "embedding.*index -1 .* use 0 to 1"),
        (fu.nn_embedding(-1, x), "embedding.*index -1 .* use 0 to 1"),
    ]:
        with pytest.raises(FusileError, match=f"IndexError: {pattern}"):
            fu.download(result)


@pytest.mark.parametrize("dtype", [np.dtype("f"), bfloat16])
def test_norms_of_rows_that_hardly_vary(fu, rng, dtype):
    constant = np.repeat(np.array([[1234.567], [-0.1], [98765.43]], dtype), 768, 1)
    running = {"mean": np.zeros(3, dtype), "variance": np.ones(3, dtype)}
    for found in fu.nn_layer_norm(constant), fu.nn_batch_norm(constant.T, None, None, running)[0]:
        assert abs(widen(fu.download(found))).max() <= (0 if fu.is_ieee else 1e-5)
    x = constant + normal(rng, constant.shape, dtype) / dtype.type(128)
    fu.expect_close(fu.nn_layer_norm(x), standardised(widen(x), -1), dtype)


def test_norms_whose_squares_overflow_give_no_zeros(cpu):
    x = np.float32([3e20, -4e20])
    cpu.expect([cpu.nn_layer_norm(x), cpu.nn_rms_norm(x)], [[np.nan] * 2] * 2, np.float32)


@pytest.mark.parametrize(
    ("dtype", "queries", "keys", "features", "value_features"),
    [
        (np.dtype("f"), 3, 5, 2, 3),
        (np.dtype("f"), 19, 35, 4, 3),  # a template kernel, from here on
        (bfloat16, 17, 70, 16, 16),  # on tensor cores
        (np.dtype("e"), 70, 33, 32, 32),
        (np.dtype("e"), 70, 270, 16, 16),
    ],
)
def test_attention(fu, rng, dtype, queries, keys, features, value_features):
    shapes = [(4, queries, features), (2, keys, features), (2, keys, value_features)]
    q, k, v = (normal(rng, shape, dtype) for shape in shapes)
    scores = widen(q) @ np.repeat(widen(k), 2, 0).mT
    scaled = scores / np.sqrt(features)
    hides_a_row = (np.arange(queries) != 0)[:, None] & (np.arange(keys) != 1)
    offsets = normal(rng, (queries, keys), np.float32)
    for options, masked in [
        ({"scale": 0.3, "mask": offsets}, scores * 0.3 + offsets),
        ({"is_causal": True}, np.where(np.tri(queries, keys, keys - queries), scaled, -np.inf)),
        ({"mask": hides_a_row}, np.where(hides_a_row, scaled, -np.inf)),
    ]:
        wanted = np.nan_to_num(special.softmax(masked, -1)) @ np.repeat(widen(v), 2, 0)
        fu.expect_close(fu.nn_attention(q, k, v, **options), wanted, dtype)


def test_dropout(cpu):
    x = np.full(100_000, 3, np.float32)
    dropped = {
        rate: cpu.download(cpu.nn_dropout(cpu.random_key(1), x, rate)) for rate in (0, 0.25, 1)
    }
    assert [set(each) for each in dropped.values()] == [{3}, {0, 4}, {0}]
    assert np.mean(dropped[0.25] == 0) == pytest.approx(0.25, abs=0.005)


def test_errors_name_the_cause(cpu):
    x = np.ones((2, 3), np.float32)
    for call, pattern in [
        (lambda: cpu.nn_linear(x, x.T), r"linear.*\(outputs, 3\), not \(3, 2\)"),
        (lambda: cpu.nn_linear(x, x, x[0]), r"bias has shape \(3,\).* 2 channels"),
        (lambda: cpu.nn_layer_norm(x, x[:, 0]), r"layer_norm.*\(2,\).*\(2, 3\)"),
        (lambda: cpu.nn_dropout(cpu.random_key(1), x, 1.5), "rate is 1.5"),
        (lambda: cpu.nn_cross_entropy(x, np.arange(3)), r"\(2, 3\) and the targets \(3,\)"),
        (lambda: cpu.eval([cpu.nn_cross_entropy(x, np.array([0, 3]))]), "cross_entropy.*index 3"),
        (lambda: cpu.nn_attention(x, x.T, x), "attention.*features"),
    ]:
        with pytest.raises(FusileError, match=pattern):
            call()
