"""The namespace beside array-api-strict, which is the standard's own reference."""

import inspect

import array_api_strict as strict
import numpy as np
import pytest

import fusile as fu

RNG = np.random.default_rng(1)
ARGUMENTS = {
    "x": RNG.uniform(0.1, 0.9, (3, 4)),
    "v": RNG.uniform(0.1, 0.9, 4),
    "square": RNG.normal(size=(2, 3, 3)) + 4 * np.eye(3),
    "z": RNG.normal(size=(3, 4)) + 1j * RNG.normal(size=(3, 4)),
    "i": RNG.integers(0, 3, (3, 4)),
    "b": RNG.random((3, 4)) < 0.5,
}
REALS = """abs acos asin asinh atan atanh ceil cos cosh exp expm1 floor isfinite isinf isnan log
    log10 log1p log2 negative positive reciprocal round sign signbit sin sinh sqrt square tan tanh
    trunc argmax argmin count_nonzero max mean min prod std sum var flip diff sort argsort tril triu
    matrix_transpose nonzero unstack ones_like zeros_like linalg.svdvals linalg.pinv
    linalg.matrix_rank linalg.matrix_norm linalg.vector_norm linalg.diagonal linalg.trace fft.rfft
    fft.rfftn fft.ihfft fft.fftshift fft.ifftshift"""
PAIRS = """add atan2 copysign divide equal floor_divide greater greater_equal hypot less less_equal
    logaddexp maximum minimum multiply nextafter not_equal pow remainder subtract vecdot matmul
    broadcast_arrays"""
CALLS = [
    *(f"{name}(x)" for name in REALS.split()),
    *(f"{name}(x, v)" for name in PAIRS.split()),
    *(f"bitwise_{name}(i, 1)" for name in ["and", "or", "xor", "left_shift", "right_shift"]),
    *(f"logical_{name}(b, True)" for name in ["and", "or", "xor"]),
    *(f"fft.{name}(z, n=5, axis=0, norm='ortho')" for name in ["fft", "ifft", "irfft", "hfft"]),
    *(f"fft.{name}(z, s=(2, 6), axes=(1, 0))" for name in ["fftn", "ifftn", "irfftn"]),
    *(f"linalg.{name}(square)" for name in ["det", "slogdet", "inv", "eigvalsh", "cholesky"]),
    *(f"unique_{name}(i)" for name in ["all", "counts", "inverse"]),
    *"""acosh(x + 1); conj(z); real(z); imag(z); all(b, axis=0); any(b, axis=1, keepdims=True)
    arange(2, 9, 3); linspace(0, 1, 4, endpoint=False); eye(2, 3, k=1); full((2,), 1j); ones(3)
    full_like(i, 7); meshgrid(v, v[:2], indexing='ij'); astype(x * 9, xp.int16); clip(x, max=0.5)
    clip(xp.astype(i, xp.uint8), min=-5, max=1); where(b, x, 0.0); isin(i, i[0, :1])
    sum(i, axis=0, dtype=xp.int8); var(x, axis=(0, 1), correction=1); concat([x, v], axis=None)
    cumulative_sum(x, axis=1, include_initial=True); cumulative_prod(v); stack([v, v], axis=1)
    expand_dims(x, axis=(0, 2)); squeeze(x[:1, :], axis=0); moveaxis(square, 0, -1); tile(v, (2, 1))
    permute_dims(square, (1, 2, 0)); reshape(x, (2, -1)); roll(x, (1, 2), axis=(0, 1))
    repeat(v, i[0, :]); broadcast_to(v, (2, 4)); take(x, i[0, :], axis=1); sort(i, descending=True)
    take_along_axis(x, i, axis=0); searchsorted(v, x, side='right', sorter=xp.argsort(v))
    tensordot(x, x, axes=([0], [0])); linalg.outer(v, v); linalg.cross(square, square.mT)
    linalg.solve(square, x); linalg.matrix_power(square, -2); diff(v, n=2, append=v)
    fft.fftfreq(5, d=2); fft.rfftfreq(6); asarray([[1, 2.5]]); asarray(True)""".replace(
        "\n", ";"
    ).split(";"),
]


def results_of(xp, call):
    arguments = {name: xp.asarray(value) for name, value in ARGUMENTS.items()}
    found = eval(f"xp.{call.strip()}", {"xp": xp}, arguments)
    return [np.from_dlpack(x) for x in (found if isinstance(found, tuple | list) else [found])]


@pytest.mark.parametrize("call", CALLS, ids=str.strip)
def test_functions(call):
    with fu.defaults(float_dtype=fu.float64):
        found = results_of(fu, call)
    for actual, expected in zip(found, results_of(strict, call), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-12, 1e-13, strict=True)


@pytest.mark.parametrize("name", ["", "linalg", "fft"])
def test_every_function_has_the_standards_parameters(name):
    ours, theirs = (getattr(xp, name, xp) for xp in (fu, strict))
    for function in (getattr(theirs, each) for each in theirs.__all__):
        if inspect.isfunction(function) and "strict" not in function.__name__:
            wanted = inspect.signature(function).parameters.values()
            names = {p.name for p in wanted if p.kind in (p.KEYWORD_ONLY, p.POSITIONAL_OR_KEYWORD)}
            assert names <= set(inspect.signature(getattr(ours, function.__name__)).parameters)


def test_dtypes_promote_and_describe_themselves_alike():
    info = fu.__array_namespace_info__()
    dtypes = strict.__array_namespace_info__().dtypes()
    assert info.dtypes().keys() == dtypes.keys()
    assert info.dtypes(kind=("bool", "real floating")).keys() == {"bool", "float32", "float64"}
    for name, dtype in dtypes.items():
        for other in (each for each in dtypes if strict.can_cast(dtype, dtypes[each])):
            assert fu.can_cast(getattr(fu, name), getattr(fu, other))
            assert fu.result_type(getattr(fu, name), getattr(fu, other)).name == other
    assert fu.result_type(fu.float32, 1j) == fu.complex64
    assert fu.finfo(fu.complex64).eps == 2**-23
    assert fu.finfo(fu.bfloat16).eps == 2**-7
    assert fu.iinfo(fu.int8).min == -128
