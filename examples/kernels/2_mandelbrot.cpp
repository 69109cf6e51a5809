// A loop that each invocation leaves in its own time, two axes, and a helper that the host runs
// too.

#include "lessons.hpp"

namespace lessons {
namespace {

// On floats this is plain C++. On traced values it becomes part of a kernel.
auto steps_to_escape(auto column, auto row, auto width, auto height, auto max_steps) {
    const auto pixel = 3.0F / fu::cast<float>(width);
    const auto cx = fu::cast<float>(column) * pixel - 2.2F;
    const auto cy = fu::cast<float>(row - height / 2) * pixel;
    auto x = cx;
    auto y = cy;
    decltype(max_steps) steps = 0;
    fu::loop_while([&] { return steps < max_steps && x * x + y * y < 4; },
                   [&] {
                       const auto next_x = x * x - y * y + cx;
                       y = 2 * x * y + cy;
                       x = next_x;
                       steps += 1;
                   });
    return steps;
}

}  // namespace

fu::Tensor mandelbrot(int width, int height, int max_steps, fu::Device device) {
    static const auto kernel =
        fu::kernel("mandelbrot", [](fu::Out<int> steps, fu::Value<int> most) {
            const fu::Index column = fu::global_id(0);
            const fu::Index row = fu::global_id(1);
            fu::when(row >= steps.shape(0) || column >= steps.shape(1), fu::exit_kernel);
            steps(row, column) = steps_to_escape(column, row, steps.shape(1), steps.shape(0), most);
        });
    fu::Tensor steps = fu::zeros({height, width}, fu::int32, device);
    kernel.launch(fu::threads({width, height}), steps, max_steps);
    return steps;
}

std::vector<int> mandelbrot_on_host(int width, int height, int max_steps) {
    std::vector<int> steps;
    for (int row = 0; row < height; ++row) {
        for (int column = 0; column < width; ++column)
            steps.push_back(steps_to_escape(column, row, width, height, max_steps));
    }
    return steps;
}

}  // namespace lessons
