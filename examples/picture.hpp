#pragma once

#include <filesystem>

#include <fusile/tensor.hpp>

namespace examples {

/// Writes a matrix of grey values, from 0 to 255, as a PNG.
void save_picture(const std::filesystem::path& path, const fusile::Tensor& greys);

}  // namespace examples
