#pragma once

#include <filesystem>

#include <fusile/tensor.hpp>

namespace examples {

/// The bytes of a gzipped IDX file, the format of MNIST and Fashion-MNIST, on the CPU. Images have
/// three axes, and labels one.
fusile::Tensor load_idx(const std::filesystem::path& path, int axes);

}  // namespace examples
