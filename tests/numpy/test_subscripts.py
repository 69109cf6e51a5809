import numpy as np
import pytest
from remote import FusileError


def random_key(rng, shape):
    """Subscripts of every kind, which NumPy may yet refuse."""
    key, axis = [], 0
    while axis < len(shape) and rng.random() < 0.85:
        extent, kind = shape[axis], rng.integers(8)
        mask = rng.random(shape[axis : axis + rng.integers(3)]) < 0.6
        part, taken = [
            (int(rng.integers(-extent, extent)), 1),
            (slice(*rng.integers(-5, 5, 2).tolist(), int(rng.choice([-2, -1, 1, 2]))), 1),
            (slice(None), 1),
            (None, 0),
            (..., rng.integers(2)),
            (rng.integers(-extent, extent, 2), 1),
            (rng.integers(-extent, extent, (3, 1)), 1),
            (np.asarray(mask), np.ndim(mask)),
        ][kind]
        key.append(part)
        axis += taken
    return tuple(key)


def check_keys(fu, rng, count):
    x = np.arange(120, dtype=np.int32).reshape(2, 3, 4, 5)
    for key in (random_key(rng, x.shape) for _ in range(count)):
        try:
            expected = x[key]
        except IndexError:
            with pytest.raises(FusileError, match=r"^IndexError"):
                fu.eval([fu.subscript(x, key)])
            continue
        fu.expect(fu.subscript(x, key), expected, label=key)
        for values in -1, rng.integers(-99, 0, np.shape(expected), np.int32):
            changed = x.copy()
            changed[key] = values
            values = values if isinstance(values, int) else np.asarray(values)
            fu.expect(fu.set_subscript(x, key, values), changed, label=key)


def test_random_subscripts_read_and_write_as_numpys(cpu, rng):
    check_keys(cpu, rng, 150)


def test_subscripts_on_every_device(fu, rng):
    check_keys(fu, rng, 6)


def test_each_index_is_checked_against_its_own_axis(cpu):
    with pytest.raises(FusileError, match=r"IndexError.*index 3 .* extent 3"):
        cpu.eval([cpu.subscript(np.ones((4, 3)), [np.int8([0]), np.int8([3])])])


def test_differences_and_membership(fu, rng):
    x = rng.integers(0, 300, (3, 40), np.int32)
    end = x[:1].copy()
    fu.expect(fu.diff(x, 0, n=2, prepend=end), np.diff(x, 2, 0, end))
    fu.expect(fu.diff(x > 150), np.diff(x > 150))
    for among in x[0, :0], x[0, :5], x[1:]:
        fu.expect(fu.isin(x, among), np.isin(x, among))
