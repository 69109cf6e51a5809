#pragma once

#include <filesystem>

#include <fusile/tensor.hpp>

namespace kmeans {

/// The images of a gzipped IDX file, the format of MNIST and Fashion-MNIST, on the CPU:
/// uint8, images x rows x columns.
fusile::Tensor load_idx_images(const std::filesystem::path& path);

}  // namespace kmeans
