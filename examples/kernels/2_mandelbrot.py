"""A loop that each invocation leaves in its own time, two axes, and variables."""

from typing import Any

import fusile as fu
import fusile.lang as fl


# A plain function that a kernel calls becomes part of it.
def steps_to_escape(
    column: fl.Value, row: fl.Value, width: fl.Value, height: fl.Value, max_steps: fl.Value
) -> fl.Value:
    pixel = 3 / width.astype(fu.float32)
    cx = column.astype(fu.float32) * pixel - 2.2
    # `quotient` is C++'s integer division, which costs less than `//` as it never rounds down.
    cy = (row - fu.quotient(height, 2)).astype(fu.float32) * pixel
    x, y, steps = fl.Variable(cx), fl.Variable(cy), fl.Variable(0)

    def goes_on() -> Any:
        return (steps.value < max_steps) & (x.value * x.value + y.value * y.value < 4)

    @fl.loop_while(goes_on)
    def _() -> None:
        next_x = x.value * x.value - y.value * y.value + cx
        y.value = 2 * x.value * y.value + cy
        x.value = next_x
        steps.value += 1

    return steps.value


@fl.kernel
def mandelbrot(steps: fl.Out[fl.Value], most: fl.Value) -> None:
    column, row = fl.global_id(0), fl.global_id(1)
    height, width = steps.shape
    fl.when((row >= height) | (column >= width))(fl.exit_kernel)
    steps[row, column] = steps_to_escape(column, row, width, height, most)


def run(width: int, height: int, max_steps: int) -> fu.Array:
    """For each pixel of a picture of the Mandelbrot set, how soon its point escapes."""
    steps = fu.zeros((height, width), dtype=fu.int32)
    mandelbrot.launch(fl.threads((width, height)), steps, max_steps)
    return steps


if __name__ == "__main__":
    for line in run(78, 60, 99)[::2].tolist():
        print("".join(" .:-=+*#%@"[steps // 10] for steps in line))
