// The subcommands that look at a saved graph, run it, and time it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace fusile::command {

struct InspectOptions {
    std::filesystem::path model;
    bool lists_ops = false;
    bool lists_kernels = false;
    /// For the kernels. Each is NAME=VALUE.
    std::vector<std::string> dims;
    std::string device;
};

struct RunOptions {
    std::filesystem::path model;
    /// Each is a file, or NAME=FILE.
    std::vector<std::string> inputs;
    std::string device;
    std::filesystem::path output;
};

struct BenchOptions : RunOptions {
    /// Each is NAME=VALUE.
    std::vector<std::string> dims;
    double seconds = 1;
    bool profiles = false;
};

void inspect(const InspectOptions& options);
void run(const RunOptions& options);
void bench(const BenchOptions& options);

}  // namespace fusile::command
