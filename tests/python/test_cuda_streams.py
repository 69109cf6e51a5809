"""DLPack with PyTorch on CUDA. Where either is missing there is nothing here to run."""

import copy
import importlib.util

import fusile as fu

if importlib.util.find_spec("torch") and any(d.name == "cuda:0" for d in fu.devices()):
    import torch

    def test_memory_is_shared_both_ways():
        source = torch.arange(12.0, device="cuda").to(torch.bfloat16)
        x = fu.from_dlpack(source)
        assert (x.device, x.dtype) == (fu.Device("cuda"), fu.bfloat16)
        assert torch.from_dlpack(x).data_ptr() == source.data_ptr()
        assert fu.asarray(source[1::5]).tolist() == [1, 6, 11]

    def test_each_side_sees_the_others_writes():
        own = fu.zeros((2, 3), device="cuda")
        source = torch.zeros(2, 4, device="cuda")[:, 1:]
        for x, theirs in (own, torch.from_dlpack(own)), (fu.from_dlpack(source), source):
            before, copied = x + 1, copy.deepcopy(x)
            torch.cuda._sleep(10**8)
            theirs += 1
            x[:, 1] *= 3
            theirs[0, 0] = 5
            assert x.tolist() == theirs.tolist() == [[5, 3, 1], [1, 3, 1]]
            assert (before.tolist(), copied.tolist()) == ([[1] * 3] * 2, [[0] * 3] * 2)

    def test_fusile_waits_for_the_producers_stream():
        source = torch.zeros(1 << 20, device="cuda")
        assert fu.sum(fu.from_dlpack(source)) == 0  # so that no compile hides a race
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**9)
            source += 1
            assert fu.sum(fu.from_dlpack(source)) == 1 << 20

    def test_the_consumers_stream_waits_for_fusile():
        line = fu.from_dlpack(torch.ones(1 << 18, device="cuda"))
        for factor in 1, 2, 3:
            slow = fu.sum(fu.maximum(line[:, None] * line, factor), axis=1)
            with torch.cuda.stream(torch.cuda.Stream()):
                assert torch.from_dlpack(slow).min().item() == factor << 18
