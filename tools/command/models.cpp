#include "models.hpp"

#include <algorithm>
#include <chrono>

#include <fmt/core.h>

#include <fusile/fusile.hpp>

#include "inputs.hpp"

namespace fusile::command {
namespace {

void print_specs(const char* kind, const std::vector<Spec>& specs) {
    for (const Spec& spec : specs) {
        std::string extents;
        for (const Dim& extent : spec.shape)
            extents += (extents.empty() ? "" : ", ") + to_string(extent);
        fmt::print("{:8} {}: {} ({})\n", kind, printable(spec.name), to_string(spec.dtype),
                   extents);
    }
}

Device device_named(const std::string& name) {
    return name.empty() ? default_device() : Device(name);
}

void save_outputs(const std::filesystem::path& path, const Graph& graph,
                  const std::vector<Tensor>& outputs) {
    const bool is_npy = path.extension() == ".npy";
    if (is_npy && outputs.size() != 1) {
        throw ValueError(
            fmt::format("the model has {} outputs, and a .npy holds one; use .npz or .safetensors",
                        outputs.size()));
    }
    NamedTensors named;
    for (std::size_t i = 0; i < outputs.size(); ++i)
        named[is_npy ? "" : graph.outputs()[i].name] = outputs[i];
    save(path, named);
}

template <class Work>
double seconds_of(const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

std::string duration(double seconds) {
    if (seconds >= 1) return fmt::format("{:.2f} s", seconds);
    return seconds >= 1e-3 ? fmt::format("{:.2f} ms", seconds * 1e3)
                           : fmt::format("{:.1f} us", seconds * 1e6);
}

}  // namespace

void inspect(const InspectOptions& options) {
    constexpr std::size_t max_shown_characters = 100;
    const Graph graph = load_graph(options.model);
    for (const Dim& dim : graph.dims()) {
        const auto [min, max] = dim.bounds();
        fmt::print("size     {}: {} {}\n", to_string(dim), min,
                   max ? fmt::format("to {}", *max) : "or more");
    }
    print_specs("input", graph.inputs());
    print_specs("output", graph.outputs());
    std::int64_t bytes = 0;
    for (const Tensor& weight : graph.weights()) bytes += weight.nbytes();
    fmt::print("weights  {} tensors, {} bytes\n", graph.weights().size(), bytes);
    for (const auto& [key, text] : graph.metadata()) {
        fmt::print("metadata {}: {}{}\n", printable(key),
                   printable(text.substr(0, max_shown_characters)),
                   text.size() > max_shown_characters ? "..." : "");
    }
    if (options.lists_ops) fmt::print("\n{}", to_string(graph));
    if (!options.lists_kernels) return;
    const Device device = device_named(options.device);
    const DefaultsScope scope({.device = device});
    const auto sizes = choose_sizes(graph, options.dims);
    fmt::print("\non {}", device.name());
    for (const auto& [name, value] : sizes) fmt::print(", {} = {}", name, value);
    fmt::print(":\n{}", to_string(explain(graph, random_inputs(graph, sizes, device))));
}

void run(const RunOptions& options) {
    const Graph graph = load_graph(options.model);
    const DefaultsScope scope({.device = device_named(options.device)});
    const std::vector<Tensor> outputs = graph(load_inputs(graph, options.inputs, default_device()));
    eval(outputs);
    if (!options.output.empty()) return save_outputs(options.output, graph, outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i)
        fmt::print("{}:\n{}\n", printable(graph.outputs()[i].name), to_string(outputs[i]));
}

void bench(const BenchOptions& options) {
    constexpr std::size_t min_calls = 3;
    const Graph graph = load_graph(options.model);
    const Device device = device_named(options.device);
    const DefaultsScope scope({.device = device});
    std::vector<Tensor> inputs;
    if (options.inputs.empty()) {
        const auto sizes = choose_sizes(graph, options.dims);
        for (const auto& [name, value] : sizes) fmt::print("size        {} = {}\n", name, value);
        inputs = random_inputs(graph, sizes, device);
    } else {
        inputs = load_inputs(graph, options.inputs, device);
    }
    eval(inputs);

    const auto call = [&] { eval(graph(inputs)); };
    fmt::print("device      {}\nfirst call  {}\n", device.name(), duration(seconds_of(call)));
    reset_stats();
    std::vector<double> times;
    for (double total = 0; total < options.seconds || times.size() < min_calls;)
        total += times.emplace_back(seconds_of(call));
    std::ranges::sort(times);
    fmt::print("median      {} of {} calls, from {} to {}\n", duration(times[times.size() / 2]),
               times.size(), duration(times.front()), duration(times.back()));
    fmt::print("launches    {} a call\npeak memory {:.1f} MiB\n",
               stats().launches / std::ssize(times),
               static_cast<double>(stats().peak_bytes) / 0x1p20);
    if (options.profiles) fmt::print("\n{}", to_string(profile(call)));
}

}  // namespace fusile::command
