// Models in the ONNX format.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include <fusile/graph.hpp>

namespace fusile {

struct OnnxOptions {
    /// Bounds for the model's named sizes, by the names that `Graph::dims` shows. Equal bounds fix
    /// a size.
    std::map<std::string, DimBounds> dims = {};
    /// Random ops then draw the same numbers at every call.
    std::optional<std::uint64_t> seed = {};
};

/// Throws FileError if the file is damaged, and one ValueError that lists all that is unsupported.
///
/// A model whose shapes depend on values is interpreted: it runs, and has derivatives, but cannot
/// be saved or compiled. Its metadata then gives the reason, under "interpreted".
Graph load_onnx(const std::filesystem::path& path, const OnnxOptions& options = {});

}  // namespace fusile
