"""DLPack with PyTorch on CUDA. Where either is missing there is nothing here to run."""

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
