// Clusters Fashion-MNIST by k-means on each device, and shows what fusion does for it.
// The images are by Zalando Research (Han Xiao, Kashif Rasul, Roland Vollgraf), under the MIT
// licence. The algorithm is in kmeans.cpp.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "../idx.hpp"
#include "../picture.hpp"
#include "kmeans.hpp"

namespace kmeans {
namespace {

namespace fs = std::filesystem;

struct Settings {
    std::string data = "/usr/share/datasets/fashion-mnist";
    std::string output = "kmeans-output";
    std::vector<std::string> devices;
    int clusters = 10;
    int iterations = 20;
    bool save_arrays = false;
};

struct Clustering {
    fu::Tensor centroids;
    fu::Tensor assignments;
};

template <class Work>
double milliseconds(const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const auto elapsed = std::chrono::steady_clock::now() - start;
    return std::chrono::duration<double, std::milli>(elapsed).count();
}

// What the N x K x D differences would take in float32.
std::int64_t unfused_bytes(const fu::Tensor& points, const fu::Tensor& centroids) {
    return points.shape(0) * centroids.nbytes();
}

Clustering cluster(const fu::Tensor& points, const fu::Tensor& start, int iterations) {
    Clustering state{start, fu::full({points.shape(0)}, -1, fu::int64, points.device())};
    std::int64_t moved = points.shape(0);
    for (int iteration = 1; iteration <= iterations && moved > 0; ++iteration) {
        const double time = milliseconds([&] {
            const fu::Tensor assignments = assign(points, state.centroids);
            const fu::Tensor changes = fu::sum(assignments != state.assignments);
            state = {update(points, assignments, state.centroids), assignments};
            fu::eval(state.centroids, state.assignments, changes);
            moved = changes.item<std::int64_t>();
        });
        fmt::print("  iteration {:2}: {:5} images changed cluster, {:7.2f} ms\n", iteration, moved,
                   time);
        std::fflush(stdout);
    }
    return state;
}

void show_kernels(const fu::Tensor& points, const fu::Tensor& centroids) {
    const fu::Tensor assignments = assign(points, centroids);
    const fu::Tensor updated = update(points, assignments, centroids);
    fmt::print("\nThe kernels of one iteration:\n{}\n",
               fu::to_string(fu::explain(assignments, updated)));
}

void time_assignment(const fu::Tensor& points, const fu::Tensor& centroids, bool fuse) {
    const fu::OptionsScope scope({.fuse = fuse});
    const auto step = [&] { fu::eval(assign(points, centroids)); };
    fu::reset_stats();
    const std::int64_t bytes_before = fu::stats().live_bytes;
    step();  // compiles
    const fu::Stats stats = fu::stats();
    std::vector<double> times(7);
    std::ranges::generate(times, [&] { return milliseconds(step); });
    std::ranges::sort(times);
    fmt::print("  {:9} {:8.3f} ms, {:7.2f} MB of new buffers, kernels: {}\n",
               fuse ? "fused" : "op by op", times[times.size() / 2],
               static_cast<double>(stats.peak_bytes - bytes_before) / 1e6, stats.launches);
}

void compare_with_op_by_op(const fu::Tensor& points, const fu::Tensor& centroids) {
    // Op by op stores the differences, so it gets only as many images as fit in this.
    constexpr std::int64_t difference_bytes = 128'000'000;
    const fu::Tensor some = fu::slice(points, {{0, difference_bytes / centroids.nbytes()}});
    fu::eval(some);
    fmt::print("\nOne assignment step on the first {} images (median of 7):\n", some.shape(0));
    time_assignment(some, centroids, true);
    time_assignment(some, centroids, false);
}

fu::Tensor side_by_side(const fu::Tensor& images) {
    constexpr std::int64_t zoom = 4;
    const fu::Tensor strip =
        fu::reshape(fu::permute_dims(images, {1, 0, 2}), {images.shape(1), -1});
    return fu::repeat(fu::repeat(strip, zoom, 0), zoom, 1);
}

// Returns the assignments, on the device of the images.
fu::Tensor run_on(fu::Device device, const fu::Tensor& images, const Settings& settings) {
    std::string name = device.name();
    std::ranges::replace(name, ':', '-');
    const fs::path folder = fs::path(settings.output) / name;
    fs::create_directories(folder);

    fmt::print("\n== {} ({}) ==\n", device.name(), device.description());
    fu::reset_stats();
    // The pixels stay bytes. Each kernel converts them as it reads.
    const fu::Tensor points = fu::reshape(images.to(device), {images.shape(0), -1});
    const fu::Tensor start = fu::slice(points, {{0, settings.clusters}}).astype(fu::float32);
    fu::eval(start);
    const Clustering result = cluster(points, start, settings.iterations);

    show_kernels(points, result.centroids);
    fmt::print("Peak memory: {} bytes, the images included. N x K x D floats would take {}.\n",
               fu::stats().peak_bytes, unfused_bytes(points, start));
    compare_with_op_by_op(points, result.centroids);

    const fs::path picture = folder / "centroids.png";
    examples::save_picture(picture, side_by_side(fu::reshape(
                                        result.centroids, {-1, images.shape(1), images.shape(2)})));
    fmt::print("\nThe centroids are in {}\n", picture.string());
    if (settings.save_arrays) {
        fu::save_npy(folder / "start.npy", start);
        fu::save_npy(folder / "centroids.npy", result.centroids);
        fu::save_npy(folder / "assignments.npy", result.assignments);
    }
    return result.assignments.to(images.device());
}

std::vector<fu::Device> choose_devices(const std::vector<std::string>& names) {
    if (!names.empty()) return {names.begin(), names.end()};
    std::vector<fu::Device> devices = fu::devices();
    // The interpreter is far too slow for this.
    std::erase_if(devices, [](fu::Device device) { return device.name().starts_with("check"); });
    if (devices.empty()) throw fu::DeviceError("no device is available; `fusile devices` says why");
    return devices;
}

void run(const Settings& settings) {
    const std::vector<fu::Device> devices = choose_devices(settings.devices);
    const fu::Tensor images =
        examples::load_idx(fs::path(settings.data) / "train-images-idx3-ubyte.gz", 3);
    if (settings.clusters > images.shape(0)) {
        throw fu::ValueError(
            fmt::format("{} images cannot make {} clusters", images.shape(0), settings.clusters));
    }
    fmt::print("k-means with {} clusters on {} Fashion-MNIST images (by Zalando Research)\n",
               settings.clusters, images.shape(0));
    std::vector<fu::Tensor> assignments;
    for (const fu::Device& device : devices)
        assignments.push_back(run_on(device, images, settings));
    if (devices.size() > 1)
        fmt::print("\nImages in another cluster than on {}:\n", devices[0].name());
    for (std::size_t i = 1; i < devices.size(); ++i) {
        fmt::print("  {:16} {}\n", devices[i].name(),
                   fu::sum(assignments[i] != assignments[0]).item<int>());
    }
}

}  // namespace
}  // namespace kmeans

int main(int argc, char** argv) try {
    kmeans::Settings settings;
    CLI::App app("Clusters the Fashion-MNIST images by k-means.", "kmeans");
    app.option_defaults()->always_capture_default();
    app.add_option("--data", settings.data, "The folder of train-images-idx3-ubyte.gz");
    app.add_option("--output", settings.output, "Results go here, in a folder for each device");
    app.add_option("--device", settings.devices, "Where to run; by default everywhere");
    app.add_option("--clusters", settings.clusters, "K; the first K images are the start")
        ->check(CLI::Range(1, 1000));
    app.add_option("--iterations", settings.iterations, "Stop here if it has not yet converged")
        ->check(CLI::Range(1, 100'000));
    app.add_flag("--save-arrays", settings.save_arrays,
                 "Also write start.npy, centroids.npy and assignments.npy");
    CLI11_PARSE(app, argc, argv);
    kmeans::run(settings);
} catch (const std::exception& error) {
    std::fprintf(stderr, "kmeans: %s\n", error.what());
    return 1;
}
