// GGUF, the format of llama.cpp's models. A file that cannot be loaded throws FileError, which
// names it and the cause.
#pragma once

#include <variant>

#include <fusile/io.hpp>
#include <fusile/quantized.hpp>

namespace fusile {

/// Floats come as double, and all integers but UINT64 as int64.
using GgufValue =
    std::variant<bool, std::int64_t, std::uint64_t, double, std::string, std::vector<bool>,
                 std::vector<std::int64_t>, std::vector<std::uint64_t>, std::vector<double>,
                 std::vector<std::string>>;
using GgufMetadata = std::map<std::string, GgufValue>;

/// Shapes are in row-major order, which is the reverse of the file's.
struct Gguf {
    GgufMetadata metadata;
    /// Those of the types F32, F16 and BF16.
    NamedTensors tensors;
    /// Those of the types Q8_0, Q4_0, Q4_K and Q6_K, repacked without loss. One that has a single
    /// axis becomes a matrix of one row.
    std::map<std::string, nn::Quantized> quantized;
};

/// A tensor of any other type is an error, which names both.
Gguf load_gguf(const std::filesystem::path& path, Device device = default_device());
/// It reads no tensor, so the file's may be of any type.
GgufMetadata load_gguf_metadata(const std::filesystem::path& path);

}  // namespace fusile
