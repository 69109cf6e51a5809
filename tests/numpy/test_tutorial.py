import struct


def test_each_lesson_is_right(run, fu, tmp_path):
    text = run("kernels", fu.device, "--output", tmp_path)
    has_warpgroups = "warpgroup matmul" in text
    assert has_warpgroups or fu.device != "check:cuda"
    assert text.count(" right, ") == 6 + has_warpgroups, text
    width, height = struct.unpack(">II", (tmp_path / "mandelbrot.png").read_bytes()[16:24])
    assert width == height * 4 // 3
