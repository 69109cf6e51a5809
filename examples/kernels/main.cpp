// Runs the lessons, and compares each with tensor ops or plain C++ on the CPU.
#include <cstdio>
#include <filesystem>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "../picture.hpp"
#include "lessons.hpp"

namespace lessons {
namespace {

fu::Tensor on_cpu(const fu::Tensor& x) { return x.to(fu::Device("cpu")).astype(fu::float64); }

bool report(std::string_view lesson, const fu::Tensor& actual, const fu::Tensor& expected,
            double allowed) {
    const double error =
        (fu::sum(fu::abs(on_cpu(actual) - expected)) / fu::sum(fu::abs(expected))).item<double>();
    fmt::print("  {:20} {}, relative error {:.1e}\n", lesson, error <= allowed ? "right" : "WRONG",
               error);
    return error <= allowed;
}

bool run_lessons(fu::Device device, const std::filesystem::path& folder) {
    fmt::print("{}: {}\n", device.name(), device.description());
    const bool is_interpreted = device.name().starts_with("check");
    const std::int64_t length = is_interpreted ? 20'000 : 1'000'000;
    const int side = is_interpreted ? 40 : 600;
    const auto key = [&](int seed) { return fu::random::key(seed, device); };

    const fu::Tensor x = fu::random::uniform(key(1), {length});
    const fu::Tensor y = fu::random::uniform(key(2), {length});
    bool is_right = report("saxpy", saxpy(2.5, x, y), 2.5 * on_cpu(x) + on_cpu(y), 1e-7);

    constexpr int max_steps = 100;
    const int width = side * 4 / 3;
    const fu::Tensor steps = mandelbrot(width, side, max_steps, device);
    // Near the set's edge, one rounding changes a point's fate.
    is_right &=
        report("mandelbrot", steps,
               on_cpu(fu::tensor(mandelbrot_on_host(width, side, max_steps), {side, width})), 1e-3);
    examples::save_picture(folder / "mandelbrot.png",
                           255 * fu::sqrt(fu::divide(steps % max_steps, max_steps)));

    is_right &= report("reduction", total(x), fu::sum(on_cpu(x)), 1e-5);

    const fu::Tensor keys = (x * y * histogram_bins).astype(fu::uint32);
    const fu::Tensor counts =
        fu::index_add(on_cpu(fu::zeros({histogram_bins})), on_cpu(keys).astype(fu::int32), 1);
    is_right &= report("histogram", histogram(keys), counts, 0);

    const fu::Tensor a = fu::random::uniform(key(3), {side / 2 + 1, side + 30});
    const fu::Tensor b = fu::random::uniform(key(4), {side + 30, side / 2 + 3});
    is_right &= report("tiled matmul", tiled_matmul(a, b), fu::matmul(on_cpu(a), on_cpu(b)), 1e-6);
    fmt::print("  {:20} chose {}\n", "", tiled_matmul.winner(a, b).name);

    const fu::Tensor c = a.astype(fu::bfloat16);
    const fu::Tensor d = b.astype(fu::bfloat16);
    is_right &= report("tensor-core matmul", tensor_core_matmul(c, d),
                       fu::matmul(on_cpu(c), on_cpu(d)), 0x1p-9);
    if (!fu::capabilities(device).has_warpgroups) return is_right;

    const fu::Tensor e = fu::random::uniform(key(5), {side + 3, 8 * side}).astype(fu::bfloat16);
    const fu::Tensor f = fu::random::uniform(key(6), {8 * side, side}).astype(fu::bfloat16);
    return report("warpgroup matmul", warpgroup_matmul(e, f), fu::matmul(on_cpu(e), on_cpu(f)),
                  0x1p-9) &&
           is_right;
}

}  // namespace
}  // namespace lessons

int main(int argc, char** argv) try {
    std::vector<std::string> names;
    std::filesystem::path folder = ".";
    CLI::App app("Runs the kernel tutorial.", "kernels");
    app.add_option("devices", names, "Where to run it; by default everywhere");
    app.add_option("--output", folder, "The folder for mandelbrot.png")
        ->check(CLI::ExistingDirectory);
    CLI11_PARSE(app, argc, argv);

    bool is_right = true;
    for (const fusile::Device& device :
         names.empty() ? fusile::devices()
                       : std::vector<fusile::Device>(names.begin(), names.end()))
        is_right &= lessons::run_lessons(device, folder);
    return is_right ? 0 : 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "kernels: %s\n", error.what());
    return 1;
}
