"""One rank of a job that trains a network, and holds it to NumPy's training on the whole batch.

test_dist.py launches it. FUSILE_DEVICE names the device.
"""

import numpy as np
from numpy.testing import assert_allclose

import fusile as fu
from fusile import dist

STEPS, RATE, MAX_NORM = 8, 0.02, 0.5
# The layers' names sort in neither the order of the forward pass nor its reverse. No weight divides
# evenly among two or three ranks, and each makes a bucket with at most a small neighbour.
SHAPES = {"input": (7, 25), "hidden": (25, 35), "output": (35, 5)}
BUCKETS = {"bucket_bytes": 4 * (25 * 35 + 1)}

random = np.random.default_rng(0)
WEIGHTS = {name: random.normal(0, 0.3, shape).astype("f") for name, shape in SHAPES.items()}
WEIGHTS["scale"] = np.float32(1.5)
X, Y = (random.normal(size=(STEPS, 24, width)).astype("f") for width in (7, 5))


def loss(weights, x, y):
    for name in SHAPES:
        x = fu.tanh(x @ weights[name])
    return fu.mean((weights["scale"] * x - y) ** 2)


def gradients_by_numpy(weights, x, y):
    activations = [x]
    for name in SHAPES:
        activations.append(np.tanh(activations[-1] @ weights[name]))
    slope = 2 * (weights["scale"] * activations[-1] - y) / y.size
    gradients = {"scale": np.sum(slope * activations[-1])}
    slope = slope * weights["scale"]
    for name in reversed(SHAPES):
        slope = slope * (1 - activations.pop() ** 2)
        gradients[name] = activations[-1].T @ slope
        slope = slope @ weights[name].T
    return gradients


def trained_by_numpy():
    weights = {name: np.float64(weight) for name, weight in WEIGHTS.items()}
    first, second = dict.fromkeys(weights, 0.0), dict.fromkeys(weights, 0.0)
    for step, batch in enumerate(zip(X, Y, strict=True), 1):
        gradients = gradients_by_numpy(weights, *batch)
        norm = np.sqrt(sum(np.sum(x**2) for x in gradients.values()))
        assert norm > MAX_NORM
        for name, gradient in gradients.items():
            clipped = gradient * MAX_NORM / norm
            first[name] = 0.9 * first[name] + 0.1 * clipped
            second[name] = 0.999 * second[name] + 0.001 * clipped**2
            spread = np.sqrt(second[name] / (1 - 0.999**step))
            direction = first[name] / (1 - 0.9**step) / (spread + 1e-3)
            weights[name] = weights[name] - RATE * (direction + 0.01 * weights[name])
    return weights


def replicated_step(state, x, y):
    gradients = dist.all_reduce(fu.grad(loss)(state.parameters, x, y), "mean", **BUCKETS)
    clipped, _ = fu.nn.clip_grad_norm(gradients, MAX_NORM)
    return fu.nn.adamw_step(state, clipped, RATE, epsilon=1e-3)


def sharded_step(state, x, y):
    weights = dist.unshard(state.parameters, initial, **BUCKETS)
    gradients = dist.reduce_to_shards(fu.grad(loss)(weights, x, y), "mean", **BUCKETS)
    clipped, _ = dist.clip_shard_norm(gradients, MAX_NORM)
    return fu.nn.adamw_step(state, clipped, RATE, epsilon=1e-3)


def own_part(batch):
    return fu.asarray(np.split(batch, dist.size())[dist.rank()])


def train(step, parameters):
    state, fast = fu.nn.adamw_init(parameters), fu.jit(step)
    for number, batch in enumerate(zip(X, Y, strict=True)):
        graphs = fu.stats().graphs
        # The ranks keep in step even if one of them launches its kernels one by one.
        if number == STEPS - 2 and dist.rank() == 0:
            fu.profile(fast, state, *map(own_part, batch))
        elif number == STEPS - 2:
            fast(state, *map(own_part, batch))
        state = fast(state, *map(own_part, batch))
    assert (fu.stats().graphs > graphs) == fu.default_device().name.startswith("cuda")

    lines = fu.explain(fast, state, *map(own_part, batch)).splitlines()
    reductions = [i for i, line in enumerate(lines) if "collective" in line and "reduce" in line]
    between = "\n".join(lines[reductions[0] : reductions[-1]])
    assert "matmul" in between, "a bucket leaves before the backward pass has ended"
    return state


def check(weights):
    for name, expected in trained_by_numpy().items():
        assert_allclose(np.asarray(weights[name].tolist()), expected, atol=2e-5, err_msg=name)


initial = fu.tree.map(fu.asarray, WEIGHTS)
check(train(replicated_step, initial).parameters)

sharded = train(sharded_step, dist.shard(initial))
check(dist.unshard(sharded.parameters, initial))
assert sharded.second_moment["hidden"].shape == (-(-25 * 35 // dist.size()),)
print("agrees")
