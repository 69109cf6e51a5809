// The `fusile` command.
#include <algorithm>
#include <cstdio>
#include <exception>

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <fusile/device.hpp>
#include <fusile/version.hpp>

#include "command/compile.hpp"
#include "command/models.hpp"

namespace {

namespace command = fusile::command;

void list_devices() {
    const std::vector<fusile::DeviceStatus> statuses = fusile::device_statuses();
    std::size_t width = 0;
    for (const auto& status : statuses) width = std::max(width, status.name.size());
    for (const auto& status : statuses) {
        fmt::print("{:{}}  {:11}  {}\n", status.name, width,
                   status.available ? "available" : "unavailable", status.description);
    }
}

void add_inspect(CLI::App& app, command::InspectOptions& options) {
    CLI::App& inspect = *app.add_subcommand("inspect", "Show a model's sizes, inputs and outputs");
    inspect.add_option("model", options.model, "A .fusile or .onnx file")->required();
    inspect.add_flag("--ops", options.lists_ops, "List its ops too");
    CLI::Option* kernels =
        inspect.add_flag("--kernels", options.lists_kernels, "List the kernels of a call too");
    inspect.add_option("--dim", options.dims, "NAME=VALUE, for a size of that call")
        ->allow_extra_args(false)
        ->delimiter(',')
        ->needs(kernels);
    inspect.add_option("-d,--device", options.device, "Of that call")->needs(kernels);
    inspect.callback([&] { command::inspect(options); });
}

void add_model_and_inputs(CLI::App& subcommand, command::RunOptions& options) {
    subcommand.add_option("model", options.model, "A .fusile or .onnx file")->required();
    subcommand.add_option(
        "inputs", options.inputs,
        "NAME=FILE, .npy files in order, or a .npz or .safetensors with the inputs' names");
    subcommand.add_option("-d,--device", options.device, "As `fusile devices` lists them");
}

void add_run(CLI::App& app, command::RunOptions& options) {
    CLI::App& run = *app.add_subcommand("run", "Run a model on tensors from files");
    add_model_and_inputs(run, options);
    run.add_option("-o,--output", options.output,
                   "A .npy, .npz or .safetensors file; by default the outputs are printed");
    run.callback([&] { command::run(options); });
}

void add_bench(CLI::App& app, command::BenchOptions& options) {
    CLI::App& bench = *app.add_subcommand("bench", "Time a model, by default on random inputs");
    add_model_and_inputs(bench, options);
    bench.add_option("--dim", options.dims, "NAME=VALUE, for a size of the random inputs")
        ->allow_extra_args(false)
        ->delimiter(',')
        ->excludes("inputs");
    bench.add_option("--seconds", options.seconds, "How long to go on calling it")
        ->check(CLI::Range(0.0, 3600.0))
        ->capture_default_str();
    bench.add_flag("--profile", options.profiles, "Also time each kernel");
    bench.callback([&] { command::bench(options); });
}

void add_compile(CLI::App& app, command::CompileOptions& options) {
    CLI::App& compile =
        *app.add_subcommand("compile", "Compile models to a library, with C and C++ headers");
    compile.add_option("models", options.models, ".fusile or .onnx files")->required();
    compile
        .add_option("--dim", options.dims, "NAME=MIN:MAX or NAME=VALUE, for an ONNX model's size")
        ->allow_extra_args(false)
        ->delimiter(',');
    compile.add_option("-o,--output", options.output, "The folder for lib, include and web")
        ->required();
    compile.add_option("--name", options.name, "Of the library, its headers and its namespace")
        ->capture_default_str();
    compile.add_option("-t,--target", options.targets, "cpu, cuda, opencl, webgpu or web")
        ->allow_extra_args(false)
        ->delimiter(',')
        ->capture_default_str();
    compile.add_option("--threads", options.threads, "How many the CPU's work is cut for")
        ->check(CLI::Range(1, 999))
        ->capture_default_str();
    compile.add_flag("--vendor-libraries", options.vendor_libraries,
                     "On CUDA, call cuBLASLt and cuDNN");
    compile.add_flag("--shared", options.is_shared, "Write a shared library");
    compile.callback([&] { command::compile(options); });
}

}  // namespace

int main(int argc, char** argv) try {
    CLI::App app("Fusile, a tensor compiler for C++.", "fusile");
    app.set_version_flag("--version", fmt::format("fusile {}", fusile::version()));
    app.add_subcommand("devices", "List the devices, and say why any is unavailable")
        ->callback(list_devices);
    command::InspectOptions inspect;
    command::RunOptions run;
    command::BenchOptions bench;
    command::CompileOptions compile;
    add_inspect(app, inspect);
    add_run(app, run);
    add_bench(app, bench);
    add_compile(app, compile);
    // With `require_subcommand`, the message for a misspelt one would not name it.
    CLI11_PARSE(app, argc, argv);
    if (!app.get_subcommands().empty()) return 0;
    fmt::print(stderr, "{}", app.help());
    return 2;
} catch (const std::exception& error) {
    std::fprintf(stderr, "fusile: %s\n", error.what());
    return 1;
}
