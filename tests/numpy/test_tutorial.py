import struct


def test_each_lesson_is_right(run, fu, tmp_path):
    text = run("kernels", fu.device, "--output", tmp_path)
    assert text.count(" right, ") == 6, text
    width, height = struct.unpack(">II", (tmp_path / "mandelbrot.png").read_bytes()[16:24])
    assert width == height * 4 // 3
