// Tensors in files. A file that cannot be loaded throws FileError, which names it and the cause.
// A file that is already there is replaced only by a complete one.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include <fusile/tensor.hpp>

namespace fusile {

using NamedTensors = std::map<std::string, Tensor>;

/// NumPy's `.npy`, which loads in either byte order and either axis order.
Tensor load_npy(const std::filesystem::path& path, Device device = default_device());
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

struct NpzOptions {
    /// Deflate, as `numpy.savez_compressed` does.
    bool compress = false;
};

/// NumPy's `.npz`, compressed or not.
NamedTensors load_npz(const std::filesystem::path& path, Device device = default_device());
void save_npz(const std::filesystem::path& path, const NamedTensors& tensors,
              NpzOptions options = {});

using Metadata = std::map<std::string, std::string>;

/// The safetensors format, which has every dtype but complex128.
NamedTensors load_safetensors(const std::filesystem::path& path, Device device = default_device());
Metadata load_safetensors_metadata(const std::filesystem::path& path);
void save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                      const Metadata& metadata = {});

/// In the format that the path's extension names. The one tensor of a `.npy` has the empty name.
NamedTensors load(const std::filesystem::path& path, Device device = default_device());
void save(const std::filesystem::path& path, const NamedTensors& tensors);

}  // namespace fusile
