"""Writes the .npz beside each .fusile file here: its inputs, and its outputs by NumPy and SciPy.

The .fusile files were saved by the release that their version names, and are never written again.
To cover a new op, save a small graph that has it, add a function of the file's name to `CASES`,
and run this script. An array named `gradient` is that of the first output's sum.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from scipy import linalg, signal, special

HERE = Path(__file__).parent
Arrays = dict[str, Any]
CASES: dict[str, Callable[[], Arrays]] = {}


def case(function: Callable[[], Arrays]) -> Callable[[], Arrays]:
    CASES[function.__name__] = function
    return function


def ramp(*shape: int, step: int = 7) -> Any:
    """Eighths from -5/8 to 5/8, in a jumbled order."""
    return ((np.arange(np.prod(shape)) * step % 11 - 5) / 8).reshape(shape).astype("f")


def threefry(key: Any, counter: Any) -> Any:
    keys = [(key >> 32).astype("I"), key.astype("I")]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    x, y = (counter >> 32).astype("I") + keys[0], counter.astype("I") + keys[1]
    for group in range(1, 6):
        for turn in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            x = x + y
            y = (y << turn | y >> 32 - turn) ^ x
        x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + group
    return x.astype("L") << 32 | y


@case
def v1_elementwise() -> Arrays:
    a, b = np.array([[-0.75, -0.5, 0.3, 0.5, 0.9], [0.2, 1.5, 0.3, 2.25, 0.4]], "f")
    i, j = np.array([[-7, 0, 12, 2**30, 5], [2, 3, 1, 9, 0]], "i")
    of_a = "negative sign floor ceil trunc rint isnan isinf signbit cbrt exp exp2 expm1 log1p sin"
    of_a += " cos tan asin acos atan sinh cosh tanh asinh atanh abs"
    of_both = "add subtract multiply divide floor_divide remainder fmod copysign nextafter minimum"
    of_both += " maximum equal not_equal less less_equal fmin fmax atan2 logaddexp hypot"
    of_integers = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift"
    words = [int(word) for word in i.view("I")]
    return (
        {"a": a, "b": b, "i": i, "j": j}
        | {name: getattr(np, name)(a) for name in of_a.split()}
        | {name: getattr(np, name)(a, b) for name in of_both.split()}
        | {name: getattr(np, name)(b) for name in ("log", "log2", "log10", "sqrt")}
        | {name: getattr(np, name)(i, j) for name in of_integers.split()}
        | {name: getattr(special, name)(a) for name in ("erf", "erfc", "erfinv", "exp10")}
        | {
            "astype": (a * 9).astype("h"),
            "bitcast": a.view("i"),
            "where": np.where(a < b, i, j),
            "complex": a + 1j * b,
            "real": a * a - b * b,
            "imag": 2 * a * b,
            "pow": b**b,
            "integer_power": i**j,
            "fence": a,
            "multiply_keeping_zero": a * b,
            "bitwise_invert": ~i,
            "threefry": threefry(j.astype("L"), j.astype("L") + 1),
            "fma": a * b + a,
            "mul_hi": (i.astype("l") * j >> 32).astype("i"),
            "quotient": np.trunc(a / b),
            "relu": np.maximum(a, 0),
            "popcount": np.array([word.bit_count() for word in words], "i"),
            "count_leading_zeros": np.array([32 - word.bit_length() for word in words], "i"),
            "count_trailing_zeros": np.array([0, 32, 2, 30, 0], "i"),
            "round_away": np.trunc(a + np.copysign(np.float32(0.5), a)),
            "rsqrt": 1 / np.sqrt(b),
            "acosh": np.acosh(b + 1),
            "sigmoid": special.expit(a),
            "rhypot": 1 / np.hypot(a, b),
        }
    )


@case
def v1_layout() -> Arrays:
    x = ramp(5, 4)
    places = np.array([[0, 3], [2, 2], [-1, 1], [1, 0], [3, 3]], "i")

    def scattered(combine: Callable[[Any, Any], Any]) -> Any:
        result = x.copy()
        for (row, column), place in np.ndenumerate(places):
            result[row, place] = combine(result[row, place], x[row, column + 1] * 2)
        return result

    return {
        "x": x,
        "places": places,
        "permuted": x.T.ravel(),
        "sliced": x[1::2, ::-1],
        "tail": x[-2:],
        "replaced": np.where(np.arange(4) < 2, x, -1.5),
        "counted": np.arange(5 % 3, 5 + 9, 2, "i"),
        "pooled": np.maximum(x[None, :, :-1], x[None, :, 1:]),
        "sum": x.sum(0),
        "prod": x.prod(1, keepdims=True),
        "min": x.min(0),
        "max": x.max(),
        "argmax": x.argmax(1),
        "cumulative_sum": x.cumsum(0),
        "cumulative_prod": x.cumprod(1),
        "taken": np.take_along_axis(x, places, 1),
        "scatter": scattered(lambda _, new: new),
        "scatter_add": scattered(np.add),
        "scatter_min": scattered(np.minimum),
        "scatter_max": scattered(np.maximum),
        "sorted": -np.sort(-x, 1),
        "order": x.argsort(0, stable=True),
        "searched": np.searchsorted([-0.5, 0, 0.5], x),
        "joined": np.concat([x, x + 1]),
    }


@case
def v1_sorted() -> Arrays:
    x = ramp(2, 5)
    return {"x": x, "sorted": -np.sort(-x)}


@case
def v1_padded() -> Arrays:
    x, widths = ramp(2, 5), [(1, 0), (2, 3)]
    return {
        "x": x,
        "edge": np.pad(x, widths, "edge"),
        "reflect": np.pad(x, widths, "reflect"),
        "wrap": np.pad(x, widths, "wrap"),
        "filled": np.pad(x, widths, constant_values=2),
        "rolled": np.roll(x, 2, 1),
        "gradient": np.outer([2, 1], [3, 1, 1, 1, 4]).astype("f"),
    }


@case
def v1_weights_vjp() -> Arrays:
    """The gradient of four filters of 3 x 3, with a stride of 2 and a padding of 1."""
    x, slope = ramp(2, 3, 5, 4), ramp(2, 4, 3, 2, step=3)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    return {"x": x, "slope": slope, "weights": np.einsum("noyx,niyxhw->oihw", slope, windows)}


@case
def v1_layers() -> Arrays:
    x, image = ramp(3, 4, step=3), ramp(1, 2, 5, 4, step=5)
    gain, filters = ramp(4), ramp(2, 1, 3, 2)[:, 0]
    normalised = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    causal = special.softmax(np.where(np.tri(3), x @ x.T, -np.inf), 1)
    weights = special.softmax(image @ image.mT / 2, -1)
    totals = (image * image).sum(-1)[..., None, :]
    scores = weights * (totals - (weights * totals).sum(-1, keepdims=True))
    padded = np.pad(image[0], [(0, 0), (1, 1), (0, 0)])
    spread = np.zeros((2, 9, 4), "f")
    spread[:, ::2] = image[0]
    return {
        "x": x,
        "image": image,
        "matmul": x @ ramp(4, 3),
        "softmax": special.softmax(x, 0),
        "log_softmax": special.log_softmax(x, 1),
        "logsumexp": special.logsumexp(x, 1),
        "var": x.var(1, ddof=1),
        "std": x.std(0),
        "vector_norm": np.linalg.vector_norm(x, axis=1),
        "layer_norm": normalised * gain + gain,
        "rms_norm": x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5) * gain,
        "gelu": x * special.ndtr(x),
        "attention": causal @ (x + 1),
        "attention_gradient": scores @ image / 2,
        "half_norm": normalised.T.astype("e"),
        "conv": np.array(
            [[signal.correlate(padded[c], filters[c], "valid")[:, ::2] for c in (0, 1)]]
        ),
        "conv_transpose": np.array([[sum(signal.convolve(spread[c], filters[c]) for c in (0, 1))]]),
    }


@case
def v1_matrices() -> Arrays:
    a = ramp(2, 4, 4, step=4) + np.eye(4, dtype="f")
    s = a @ a.mT + np.eye(4, dtype="f")
    q, r = np.linalg.qr(a)
    return {
        "a": a,
        "solve": np.linalg.solve(s, a),
        "cholesky": np.linalg.cholesky(s),
        "det": np.linalg.det(s),
        "pinv": np.linalg.pinv(s),
        "log_det": np.linalg.slogdet(s).logabsdet,
        "abs_r": abs(r),
        "abs_q": abs(q),
        "singular_values": np.linalg.svdvals(a),
        "eigenvalues": np.linalg.eigvalsh(s),
        "general_eigenvalues": np.linalg.eigvalsh(s),
        "det_gradient": np.linalg.det(s)[:, None, None] * np.linalg.inv(s).mT,
        "spectrum": np.fft.ifft(a),
    }


@case
def v1_numerics() -> Arrays:
    x = ramp(3, 4, step=3) + 0.75
    a = ramp(3, 3, step=5) + np.eye(3, dtype="f")[::-1] * 2
    return (
        {"x": x, "a": a, "lgamma": special.gammaln(x)}
        | {
            name: getattr(special, name)(x)
            for name in ("digamma", "ndtr", "i0", "i1", "i0e", "i1e")
        }
        | {
            "ndtri": special.ndtri(x / 2),
            "gammainc": special.gammainc(x + 1, x),
            "gammaincc": special.gammaincc(x + 1, x),
            "betainc": special.betainc(x, x + 1, x / 2),
            "top": np.argsort(-x, stable=True)[:, :2],
            "quartile": np.quantile(np.tile(x, 10), 0.25, axis=1),
            "lower": linalg.solve_triangular(a + np.eye(3), x, lower=True),
            "upper": linalg.lu(a)[2],
            "columns": np.fft.fft(x, axis=0),
            "half": np.fft.rfft(x),
            "signal": np.fft.irfft(x, 7),
            # A draw must be near its mean, or within its bounds.
            "gamma": np.full(x.shape, 1, "f"),
            "poisson": np.full(x.shape, 2),
            "binomial": np.full(x.shape, 3),
            "truncated": np.full(x.shape, 4, "f"),
        }
    )


@case
def v1_bodies() -> Arrays:
    x = ramp(4, 3)
    state, rows = np.zeros(3, "f"), np.zeros_like(x)
    for row in reversed(range(4)):
        rows[row], state = state, state / 2 + x[row]
    return {
        "x": x,
        "ruled": x * x + x + 1 + x**3,
        "gradient": x * np.array([1, 2, 3], "f") + 3 + 3 * x * x,
        "mapped": x - 1,
        "recomputed": 3 * x * x,
        "chosen": x + 1 if x.sum() > 0 else -x,
        "last": state,
        "rows": rows,
        "lambda": np.where(x < 0, x * x, x) + 1,
        "running_max": np.maximum.accumulate(x),
    }


@case
def v1_loops() -> Arrays:
    k = np.array([1, 8, 5, 30], "i")
    return {
        "k": k,
        "doubled": k * 32,
        "halvings": np.log2(k).astype("i"),
        "triangular": k * (k - 1) // 2,
    }


@case
def v1_kernel() -> Arrays:
    pairs = (np.arange(80, dtype="i") * 37 % 101).reshape(40, 2)
    own = pairs[:, 0]
    odd = (own[:32] % 2 << np.arange(32)).sum().astype("i")
    return {
        "pairs": pairs,
        "swapped": pairs[:, ::-1] * np.array([3, 1], "i"),
        "facts": np.array([own.max(), own[:32].sum(), own[2], odd, own[1], 0], "i"),
    }


@case
def v1_collectives() -> Arrays:
    return dict.fromkeys(["x", "reduced", "gathered", "scattered", "broadcast"], ramp(2))


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        arrays = {key: np.asarray(value) for key, value in CASES[name]().items()}
        floats = {key: x.astype("f") for key, x in arrays.items() if x.dtype == "d"}
        np.savez_compressed(HERE / name, **(arrays | floats))
