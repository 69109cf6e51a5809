// Times the fusion suite on Fusile alone, for tuning. compare.py checks the results and times the
// peers too.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include "kernels.hpp"
#include "measure.hpp"
#include "serve.hpp"
#include "workloads.hpp"

namespace bench {
namespace {

double median_seconds(const Workload& workload, const Tensors& inputs, int rounds) {
    constexpr double burst_seconds = 0.02;
    time_burst(workload, inputs, 2);  // the allocator gets a second set of results
    const int calls = static_cast<int>(std::ceil(burst_seconds / time_burst(workload, inputs, 3)));
    std::vector<double> times(rounds);
    std::ranges::generate(times, [&] { return time_burst(workload, inputs, calls); });
    std::ranges::sort(times);
    return times[rounds / 2];
}

std::vector<Workload> workloads_of(const std::string& set, fu::Device device, bool is_large) {
    if (set == "kernels") return kernel_workloads(device, is_large);
    if (set == "jit") return jit_workloads();
    if (set == "gpt2") return gpt2_workloads(is_large);
    if (set == "llama") return llama_workloads();
    if (set == "routines") return routines(is_large);
    return set == "neighbours" ? neighbours(is_large) : fusion_suite(is_large);
}

void report(const Workload& workload, fu::Device device, int rounds, bool explain, bool profile) {
    const Tensors inputs = random_inputs(workload, device);
    if (explain) {
        fmt::print("{}\n", fu::to_string(fu::explain(workload.function(inputs)), {.source = true}));
    }
    warm_up(workload, inputs);
    const std::int64_t compiles_before = fu::stats().compiles;
    const double first = time_burst(workload, inputs, 1);
    const bool compiled = fu::stats().compiles > compiles_before;
    std::int64_t bytes = 0;
    for (const Tensors& tensors : {inputs, workload.function(inputs)}) {
        for (const fu::Tensor& tensor : tensors) bytes += tensor.nbytes();
    }
    const double median = median_seconds(workload, inputs, rounds);
    fmt::print("{:24} {:10.1f} us {:7.1f} GB/s  kernels: {}  first call: {:.1f} ms ({})\n",
               workload.name, median * 1e6, static_cast<double>(bytes) / median / 1e9,
               kernels_per_call(workload, inputs), first * 1e3, compiled ? "compiled" : "cached");
    if (profile)
        fmt::print("{}\n", fu::to_string(fu::profile([&] { time_burst(workload, inputs, 10); })));
    std::fflush(stdout);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
    std::vector<std::string> names;
    std::string device_name = "cpu";
    int rounds = 15;
    bool explain = false;
    bool profile = false;
    bool own_kernels = false;
    std::string set = "suite";
    bool small = false;
    bool list = false;
    bool serve = false;
    CLI::App app("Times the fusion suite on Fusile.", "bench");
    app.add_option("workloads", names, "Which to run; by default all");
    app.add_option("--device", device_name, "Where to run them")->capture_default_str();
    app.add_option("--rounds", rounds, "Bursts of 20 ms to take the median of")
        ->check(CLI::Range(1, 100'000))
        ->capture_default_str();
    app.add_flag("--explain", explain, "Also print the kernels and their source");
    app.add_flag("--profile", profile, "Also print each kernel's time over ten calls");
    app.add_flag("--own-kernels", own_kernels, "Use no vendor's library");
    app.add_option("--set", set, "Which workloads; `kernels` are the tutorial's")
        ->check(
            CLI::IsMember({"suite", "neighbours", "routines", "kernels", "jit", "gpt2", "llama"}))
        ->capture_default_str();
    app.add_flag("--small", small, "Use the CPU's sizes on any device");
    app.add_flag("--list", list, "Only print the workloads' names");
    app.add_flag("--serve", serve, "Take commands from compare.py");
    CLI11_PARSE(app, argc, argv);

    fusile::set_options({.vendor_libraries = !own_kernels});
    // The kernels written by hand run on CUDA's default stream.
    const fusile::Device device = set == "kernels" && device_name.starts_with("cuda")
                                      ? fusile::Device(device_name, {})
                                      : fusile::Device(device_name);
    const bool is_large = bench::is_gpu(device) && !small;
    for (const bench::Workload& workload :
         bench::select_workloads(bench::workloads_of(set, device, is_large), names)) {
        if (list) {
            fmt::print("{}\n", workload.name);
        } else if (serve) {
            bench::serve(workload, device);
        } else {
            bench::report(workload, device, rounds, explain, profile);
        }
    }
} catch (const std::exception& error) {
    std::fprintf(stderr, "bench: %s\n", error.what());
    return 1;
}
