"""What `torch.compile` promises of any back end: memory, layouts, sizes, effects and draws."""

import subprocess
import sys
import warnings
from unittest import mock

import pytest
import torch
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import fusile as fu
from fusile.torch import FallbackWarning, _segment


def compiled(function, **options):
    return torch.compile(function, backend="fusile", fullgraph=True, **options)


def test_importing_fusile_does_not_import_torch():
    check = "import sys, fusile; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize("lay_out", [torch.clone, lambda x: x.mT.contiguous().mT])
def test_a_chain_is_one_kernel_and_no_copy(lay_out, device):
    def chain(x):
        return (x.sin() * 2 + x).relu()

    fast, x = compiled(chain), lay_out(torch.randn(300, 500, device=device))
    fast(x)
    fu.reset_stats()
    before = fu.stats().live_bytes
    y = fast(x)
    assert (fu.stats().launches, fu.stats().compiles) == (1, 0)
    assert fu.stats().peak_bytes - before < 1.5 * x.nbytes
    assert_close(y, chain(x), check_stride=True)
    del y
    assert fu.stats().live_bytes == before


def test_any_strides_go_in(device):
    x = torch.randn(4, 6, 8, 10, device=device)
    for view in x[1:, ::2, :, 3:], x[:1].expand_as(x), x.permute(2, 0, 3, 1), x[:, :0]:
        assert_close(compiled(torch.cos)(view), view.cos(), check_stride=view.numel() > 0)


def test_results_alias_what_they_would_and_nothing_else(device):
    def function(x):
        y = x + 1
        return x[1:], y, y.T, y.clone(), x.clone(), x * 1, torch.zeros_like(x)

    fast = compiled(function)
    for _ in range(2):
        x = torch.zeros(3, 4, device=device)
        copy = x.clone()
        found, expected = fast(x), function(copy)
        for amount, y in [*enumerate(found, 1), *enumerate(expected, 1)]:
            y += 2**amount
        assert_close((x, found), (copy, expected))


@pytest.mark.parametrize("dynamic", [False, True])
def test_strided_views_see_the_memory_that_they_would(dynamic, device):
    def function(x):
        y = (x * 2).T.contiguous()
        with_gaps = torch.slice_scatter(y[1:], y[:1] + 1, 0, 0, 1)
        return y.as_strided((2, 2), (3, 1), 1) + with_gaps.as_strided((2, 2), (1, 2))

    x = torch.randn(4, 5, device=device)
    assert_close(compiled(function, dynamic=dynamic)(x), function(x))


def test_a_branch_and_a_checkpoint_and_an_optimiser(device):
    def train(wrap):
        torch.manual_seed(0)
        layer, x = torch.nn.Linear(6, 6, device=device), torch.randn(5, 6, device=device)
        optimiser = torch.optim.AdamW(layer.parameters())

        def loss():
            y = checkpoint(lambda x: layer(x).tanh(), x, use_reentrant=False)
            return torch.cond(y.sum() > 0, torch.sin, torch.cos, (y,)).sum()

        for _ in range(3):
            wrap(loss)().backward()
            wrap(optimiser.step)()
        return layer.state_dict()

    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        assert_close(train(lambda f: torch.compile(f, backend="fusile")), train(lambda f: f))


def test_arguments_and_buffers_are_updated(device):
    def store(cache, position, row):
        cache[position] = row
        row.mul_(2)
        return cache.sum(0)

    arguments = torch.zeros(5, 3), torch.tensor([2]), torch.ones(1, 3)
    ours, theirs = ([x.to(device, copy=True) for x in arguments] for _ in range(2))
    assert_close((compiled(store)(*ours), ours), (store(*theirs), theirs))


def test_one_trace_serves_every_size(device):
    def function(x, count):
        rows = x.reshape(-1, 4)[1:].softmax(-1) / x.shape[0]
        return torch.cat([rows, rows]).sum(0) + torch.arange(count, device=device).sum()

    fast = compiled(function, dynamic=True)
    with mock.patch.object(_segment._core, "export_graph", wraps=fu._core.export_graph) as trace:
        for batch, length in (3, 5), (7, 2), (2, 40):
            x = torch.randn(batch, length, 4, device=device, requires_grad=True)
            found, expected = fast(x, batch + 9), function(x, batch + 9)
            assert_close(found, expected)
            assert_close(*(torch.autograd.grad(y[0], x) for y in (found, expected)))
    assert trace.call_count == 2  # forward and backward


def test_logcumsumexp_is_a_scan_at_any_length(device):
    def function(x):
        return x.logcumsumexp(1)

    fast = compiled(function, dynamic=True)
    with mock.patch.object(_segment._core, "export_graph", wraps=fu._core.export_graph) as trace:
        for length in 5, 3000:
            x = 100 * torch.randn(3, length, device=device)
            x[0, :2] = x[1, 3] = -torch.inf
            assert_close(fast(x), function(x))
    assert trace.call_count == 1


def test_sizes_that_bounds_cannot_settle_are_traced_one_by_one(device):
    def function(x, shift):
        resized = torch.nn.functional.interpolate(x[None, None], size=7, mode="linear")
        return resized * x.shape[0] ** -0.5 + shift

    fast = compiled(function, dynamic=True)
    for length, shift in (5, 3), (9, -4), (5, 3):
        x = torch.randn(length, device=device)
        assert_close(fast(x, shift), function(x, shift))


def test_a_missing_op_runs_in_pytorch_with_one_warning(device):
    def function(x):
        y = torch.special.airy_ai((x * 2).T)
        return torch.special.airy_ai(y.T.view(-1) + 1) * x.flatten()

    x = torch.randn(3, 4, device=device)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert_close(compiled(function)(x), function(x))
    messages = [str(x.message) for x in caught if x.category is FallbackWarning]
    assert messages == ["aten.special_airy_ai.default runs in PyTorch"]


@mock.patch.object(_segment, "_WAITS_FOR_CHECKS", torch.cuda.is_available())
def test_errors_are_not_lost(device):
    with pytest.raises(IndexError, match="7"):
        compiled(lambda x, i: x[i])(torch.ones(3, device=device), torch.tensor([7], device=device))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="it needs a GPU")
def test_a_bad_index_fails_an_assertion_on_the_gpu():
    """That ends the context, so it has a process of its own. A good index waits for nothing."""
    program = """if True:
        import torch
        take = torch.compile(lambda x, i: x[i], backend="fusile")
        x, good, bad = (torch.tensor(x, device="cuda") for x in ([1.0, 2.0], [1], [7]))
        print(take(x, good).item(), flush=True)
        print(take(x, bad).item())
    """
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.returncode != 0 and ended.stdout.split()[0] == "2.0"
    assert "an index is out of range" in ended.stdout + ended.stderr


def traces_checks_of_matrices():
    """PyTorch 2.11 drops them before any back end sees the graph."""
    try:
        torch.compile(torch.linalg.inv, backend="aot_eager")(torch.ones(3, 3))
    except torch.linalg.LinAlgError:
        return True
    return False


def test_errors_of_matrices_are_not_lost(device):
    if not traces_checks_of_matrices():
        assert not compiled(torch.linalg.inv)(torch.ones(3, 3, device=device)).isfinite().all()
        return
    with pytest.raises(torch.linalg.LinAlgError, match="singular"):
        compiled(torch.linalg.inv)(torch.ones(3, 3, device=device))
    for side, bad in (3, 1), (9, 5), (70, 40):
        a = torch.eye(side, device=device)
        a[bad, bad] = -1
        with pytest.raises(torch.linalg.LinAlgError, match=f"minor of order {bad + 1} "):
            compiled(torch.linalg.cholesky, dynamic=False)(a)


def test_nan_is_the_greatest(device):
    def function(x):
        return x.sort(descending=True, stable=True), x.topk(3).values, x.median(), x.cummax(0)

    x = torch.tensor([1, torch.inf, -0.0, torch.nan, 0, -2, -torch.inf, 1], device=device)
    assert_close(compiled(function)(x), function(x), equal_nan=True)


def test_draws_follow_the_seed_and_the_distribution(device):
    def draw(x):
        filled = [x.clone().exponential_(2), x.clone().geometric_(0.25), x.clone().uniform_(2, 3)]
        filled += [x.clone().log_normal_(0, 0.5), x.clone().cauchy_(1, 2).clamp(-5, 5)]
        drawn = [torch.rand_like(x), torch.rand_like(x), torch.randn_like(x), (x / 4).bernoulli()]
        dropped = torch.nn.functional.dropout(x, 0.3)
        return torch.stack([*filled, *drawn, dropped, torch.randint_like(x, 3, 9)])

    fast, x = compiled(draw), torch.ones(200_000, device=device)
    torch.manual_seed(1)
    first, second = fast(x), fast(x)
    torch.manual_seed(1)
    assert torch.equal(fast(x), first)
    assert_close(torch.std_mean(first, 1), torch.std_mean(draw(x), 1), rtol=0.02, atol=0.01)
    together = torch.cat([first, second]).corrcoef()
    assert_close(together, torch.eye(len(together), device=device), rtol=0, atol=0.015)


def test_the_gradient_of_dropout_has_its_mask(device):
    x = torch.ones(1000, device=device, requires_grad=True)
    y = compiled(lambda x: torch.nn.functional.dropout(x, 0.5))(x)
    y.sum().backward()
    assert_close(x.grad, y)
