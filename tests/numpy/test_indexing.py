"""indexing_test.cpp has take and index_add, bad indices, and updates in place."""

import numpy as np
import pytest
from remote import FusileError, widen
from samples import small_integers


def resolved(indices, extent, mode):
    """Each index from 0 up, or -1 if it is to be left out."""

    def resolve(index):
        if mode == "wrap" or -extent <= index < extent:
            return index % extent
        return -1 if mode == "fill" else 0 if index < 0 else extent - 1

    return np.reshape([resolve(index) for index in indices.ravel().tolist()], indices.shape)


def scattered(x, indices, values, axis, merge):
    result = widen(x).copy()
    for place in np.ndindex(indices.shape):
        if indices[place] >= 0:
            target = (*place[:axis], indices[place], *place[axis + 1 :])
            result[target] = merge(result[target], widen(values)[place] if values.ndim else values)
    return result.astype(x.dtype)


@pytest.mark.parametrize("mode", ["clamp", "wrap", "fill"])
def test_index_modes(fu, rng, mode):
    x = small_integers(rng, (3, 200), np.float32)
    for given in (
        np.int8([0, -1, 127, -128]),
        np.int64([199, 200, -200, -201, 2**40]),
        np.uint64([5, 200, 2**64 - 1]),
    ):
        indices = resolved(given, 200, mode)
        fu.expect(
            fu.take(x, given, 1, mode=mode, fill_value=9), np.where(indices < 0, 9, x[:, indices])
        )
    given = np.int32([7, -1, 200, -201, 7, 999])
    lines = np.tile(resolved(given, 200, mode), (3, 1))
    values = small_integers(rng, (3, 6), np.float32)
    fu.expect(fu.index_add(x, given, values, 1, mode=mode), scattered(x, lines, values, 1, np.add))
    fu.expect(
        fu.index_set(x, given, values, 1, mode=mode),
        scattered(x, lines, values, 1, lambda _, new: new),
    )
    fu.expect(fu.take(x, 3, 0, mode=mode), {"clamp": x[2], "wrap": x[0], "fill": 0 * x[0]}[mode])


def test_filling_from_an_empty_axis(fu):
    empty = np.zeros((0, 2), np.int32)
    fu.expect(fu.take(empty, np.int32([0]), 0, mode="fill", fill_value=-1), np.int32([[-1, -1]]))
    fu.expect(fu.index_set(empty, np.int32([0, 0]), 1, 0, mode="fill"), empty)


def test_take_along_axis_broadcasts(fu, rng):
    x = small_integers(rng, (4, 1, 6), np.complex64)
    for axis, shape in (2, (1, 3, 9)), (0, (2, 1, 6)):
        indices = rng.integers(-4, 4, shape)
        fu.expect(fu.take_along_axis(x, indices, axis), np.take_along_axis(x, indices, axis))


@pytest.mark.parametrize("dtype", [np.dtype(code) for code in "?hIlefdF"], ids=str)
def test_scatters_merge_duplicates(fu, rng, dtype):
    merges = {"scatter": lambda _, new: new, "scatter_add": np.add}
    if dtype.kind != "c":
        merges |= {"scatter_min": np.minimum, "scatter_max": np.maximum}
    for _ in fu.dtypes([dtype]):
        x = small_integers(rng, (3, 8), dtype)
        indices = rng.integers(-8, 0, (3, 40), np.int32)
        values = small_integers(rng, indices.shape, dtype, -9, 9)
        if dtype.kind == "f" and fu.is_ieee:
            values[0, 5] = x[1, 2] = np.nan
        for name, merge in merges.items():
            fu.expect(
                getattr(fu, name)(x, indices, values, 1),
                scattered(x, indices + 8, values, 1, merge),
                label=name,
            )


def test_many_updates_of_one_element(fu, rng):
    count = 1000 if fu.is_interpreted else 100_000
    values, indices = rng.permutation(count).astype(np.float32), np.zeros(count, np.int32)
    x = np.float32([5, -1])
    fu.expect(fu.scatter(x, indices, values, 0), np.float32([values[-1], -1]))
    fu.expect(fu.scatter_max(x, indices, values, 0), np.float32([count - 1, -1]))
    fu.expect(fu.scatter_min(x, indices, values, 0), np.float32([0, -1]))
    with pytest.raises(FusileError, match=r"IndexError: scatter at .* index 2 "):
        fu.eval([fu.scatter(x, np.int32([0, 2, 0]), 1, 0)])


def test_masks(fu, rng):
    x = small_integers(rng, (5, 60, 3), np.float32, -1, 2)
    fu.expect(fu.nonzero(x), np.nonzero(x))
    for empty in np.zeros((2, 0), bool), np.zeros(9, bool):
        fu.expect(fu.nonzero(empty), np.nonzero(empty))
    for mask in x > 0, x[:, :, 0] > 0, np.array(True), np.zeros(5, bool):
        fu.expect(fu.masked_select(x, mask), x[mask])
        wanted = x.copy()
        wanted[mask] = values = small_integers(rng, x[mask].shape, np.int8)
        fu.expect(fu.masked_scatter(x, mask, values), wanted)
