// Tensors in files.
#pragma once

#include <filesystem>

#include <fusile/tensor.hpp>

namespace fusile {

/// Reads a NumPy `.npy` file, in either byte order and either axis order.
/// Throws FileError, naming the file and the cause, for anything else.
Tensor load_npy(const std::filesystem::path& path, Device device = default_device());

/// Writes a NumPy `.npy` file. A file that is already there is replaced only by a complete one.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

}  // namespace fusile
