#pragma once

#include <filesystem>

#include <fusile/tensor.hpp>

namespace kmeans {

/// Writes grey images (images x rows x columns, from 0 to 255) side by side, enlarged, as a PNG.
void save_picture(const std::filesystem::path& path, const fusile::Tensor& images);

}  // namespace kmeans
