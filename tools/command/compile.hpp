#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace fusile::command {

struct CompileOptions {
    std::vector<std::filesystem::path> models;
    /// Each is NAME=MIN:MAX, or NAME=VALUE.
    std::vector<std::string> dims;
    std::filesystem::path output;
    std::string name = "model";
    std::vector<std::string> targets = {"cpu"};
    int threads = 1;
    bool vendor_libraries = false;
    bool is_shared = false;
};

/// Writes a library to `output`/lib, all the headers that it needs to `output`/include, and a
/// module for browsers to `output`/web.
void compile(const CompileOptions& options);

}  // namespace fusile::command
